// Writes and reads the trees' bags. Consecutive trees that have the same bag store it once.
#pragma once

#include <numeric>
#include <vector>

#include "weald/io/archive_reader.hpp"
#include "weald/io/archive_writer.hpp"
#include "weald/tree/forest.hpp"

namespace weald::detail {

/// A tree's entry in the array "in_bag_forms".
enum class BagForm : std::uint8_t { bitmap, list, repeated };

inline void write_bags(ArchiveWriter& archive, const Forest& forest) {
  std::vector<BagForm> forms;
  std::vector<Bag> bags;
  for (const auto& tree : forest.trees) {
    if (!bags.empty() && tree->in_bag == bags.back()) {
      forms.push_back(BagForm::repeated);
    } else {
      forms.push_back(tree->in_bag.block_starts().empty() ? BagForm::bitmap : BagForm::list);
      bags.push_back(tree->in_bag);
    }
  }
  archive.add_array<std::uint8_t>("in_bag_forms", make_producer(std::move(forms)));
  archive.add_integers("in_bag_counts", [bags](const auto& append) {
    for (const Bag& bag : bags) append(view_differences(bag.block_starts()));
  });
  archive.add_array<std::uint8_t>("in_bag", [bags](const auto& append) {
    for (const Bag& bag : bags) append(bag.bytes());
  });
}

inline Bag read_bag_list(ArrayReader& counts, ArrayReader& offsets, Index unit_count) {
  std::vector<std::uint32_t> starts;
  counts.read_vector(ceil_div(unit_count, Bag::kBlockSize), starts);
  const Index size = std::accumulate(starts.begin(), starts.end(), Index{0});
  require_format(size <= unit_count, "a bag has ", size, " units, but the forest has ", unit_count);
  std::vector<std::uint32_t> block_starts(starts.size() + 1);
  std::partial_sum(starts.begin(), starts.end(), block_starts.begin() + 1);
  std::vector<std::uint8_t> bytes;
  offsets.read_vector(size, bytes);
  return Bag::from_list(std::move(bytes), std::move(block_starts));
}

/// Without "in_bag_forms", as in format 1, every bag is a bitmap.
inline std::vector<Bag> read_bags(const ArchiveReader& archive, Index tree_count,
                                  Index unit_count) {
  ArrayReader forms = archive.get_optional("in_bag_forms");
  ArrayReader counts = archive.get_optional("in_bag_counts");
  ArrayReader bytes = archive["in_bag"];
  std::vector<Bag> bags(tree_count);
  for (Index i = 0; unit_count > 0 && i < tree_count; ++i) {
    const auto code = forms.empty() ? std::uint8_t{0} : forms.read_value<std::uint8_t>();
    const auto form = static_cast<BagForm>(code);
    if (form == BagForm::bitmap) {
      std::vector<std::uint8_t> bits;
      bytes.read_vector(ceil_div(unit_count, 8), bits);
      bags[i] = Bag::from_bitmap(std::move(bits));
    } else if (form == BagForm::list) {
      bags[i] = read_bag_list(counts, bytes, unit_count);
    } else {
      require_format(form == BagForm::repeated && i > 0,
                     "in_bag_forms must be 0, 1 or, after the first tree, 2, got ", code);
      bags[i] = bags[i - 1];
    }
  }
  return bags;
}

}  // namespace weald::detail
