// Reads trees from the arrays that they share in a model file, and checks every size and index.
#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

#include "weald/io/bags.hpp"
#include "weald/io/node_reader.hpp"
#include "weald/io/projections.hpp"

namespace weald::detail {

/// The arrays of some consecutive trees, which are consumed from the front.
class TreeReader {
 public:
  /// `forest` has its sizes, but no trees yet.
  TreeReader(const ArchiveReader& archive, const Forest& forest)
      : forest_(forest),
        headers_(archive["trees"]),
        splits_{archive["nodes"], archive["split_columns"], archive["thresholds"],
                archive["level_sets"]},
        leaf_sizes_(archive["leaf_sizes"]),
        members_(archive["members"]),
        masses_(archive["masses"]),
        values_(archive["values"]),
        gains_(archive["gains"]),
        held_out_counts_(archive.get_optional("held_out_counts")),
        held_out_gaps_(archive.get_optional("held_out_gaps")),
        held_out_leaves_(archive.get_optional("held_out_leaves")) {}

  [[nodiscard]] bool empty() const { return headers_.empty(); }

  /// Only counts the next tree's elements, so it is much faster than `read_tree`. Returns the
  /// approximate nanoseconds that the latter takes.
  Index skip_tree() {
    const Header header = read_header();
    skip_nodes(splits_, header.node_count);
    Index member_count = 0;
    leaf_sizes_.read_chunks<std::uint32_t>(header.node_count / 2 + 1, [&](auto sizes) {
      member_count = std::accumulate(sizes.begin(), sizes.end(), member_count);
    });
    require_member_count(member_count);
    members_.skip(member_count);
    masses_.skip(header.mass_count);
    values_.skip(header.value_count);
    gains_.skip(header.gain_count);
    held_out_gaps_.skip(header.held_out_count);
    held_out_leaves_.skip(header.held_out_count);
    return 1000 + 8 * header.node_count + 2 * member_count;
  }

  /// A reader of the trees that were skipped since the last call.
  TreeReader slice_skipped() {
    TreeReader slice(forest_);
    const auto sources = list_arrays();
    const auto targets = slice.list_arrays();
    for (std::size_t i = 0; i < sources.size(); ++i) *targets[i] = sources[i]->slice_consumed();
    return slice;
  }

  std::shared_ptr<const Tree> read_tree(Bag bag, std::shared_ptr<const Projections> projections,
                                        const std::shared_ptr<Arena>& arena) {
    const Header header = read_header();
    auto tree = make_tree(arena);
    tree->seed = header.seed;
    tree->group = header.group;
    tree->in_bag = std::move(bag);
    tree->projections = std::move(projections);
    read_leaf_starts(header.node_count / 2 + 1, *tree);
    const Index member_count = tree->leaf_starts.back();
    tree->members = read_integers(members_, member_count, "members", true, forest_.row_count);
    require_format(header.mass_count == 0 || std::cmp_equal(header.mass_count, member_count),
                   "a tree has ", header.mass_count, " masses for ", member_count, " members");
    if (header.mass_count > 0) tree->masses = read_masses(member_count);
    const Index projection_count = tree->projections ? tree->projections->size() : 0;
    NodeReader(splits_, forest_.column_count + projection_count, *tree).read_nodes();
    values_.read_vector(header.value_count, tree->values);
    gains_.read_vector(header.gain_count, tree->gains);
    require_format(tree->gains.empty() || std::ssize(tree->gains) == tree->leaf_count() - 1,
                   "a tree has ", tree->gains.size(), " gains for ", tree->leaf_count() - 1,
                   " splits");
    read_held_out_leaves(header.held_out_count, *tree);
    return tree;
  }

 private:
  struct Header {
    std::uint64_t seed, group;
    Index node_count;
    std::uint64_t mass_count, value_count, gain_count, held_out_count;
  };

  explicit TreeReader(const Forest& forest) : forest_(forest) {}

  std::array<ArrayReader*, 13> list_arrays() {
    return {&headers_,
            &splits_.flags,
            &splits_.columns,
            &splits_.thresholds,
            &splits_.level_sets,
            &leaf_sizes_,
            &members_,
            &masses_,
            &values_,
            &gains_,
            &held_out_counts_,
            &held_out_gaps_,
            &held_out_leaves_};
  }

  Header read_header() {
    std::array<std::uint64_t, 6> fields{};
    headers_.read_into<std::uint64_t>(fields);
    const auto [seed, group, node_count, mass_count, value_count, gain_count] = fields;
    require_format(node_count % 2 == 1 && node_count < std::numeric_limits<std::int32_t>::max(),
                   "a tree's node count must be odd and below 2^31 - 1, got ", node_count);
    const std::uint32_t held_out_count =
        held_out_counts_.empty() ? 0 : held_out_counts_.read_value<std::uint32_t>();
    return {seed,       group,         static_cast<Index>(node_count), mass_count, value_count,
            gain_count, held_out_count};
  }

  void require_member_count(Index count) const {
    require_format(count <= forest_.row_count, "a tree has ", count,
                   " members, but the forest has ", forest_.row_count, " rows");
  }

  void read_leaf_starts(Index leaf_count, Tree& tree) {
    leaf_sizes_.require_elements(leaf_count);
    tree.leaf_starts.resize(leaf_count + 1);
    const std::span<std::uint32_t> ends = std::span(tree.leaf_starts).subspan(1);
    leaf_sizes_.read_into(ends);
    Index member_count = 0;
    for (std::uint32_t& end : ends) end = static_cast<std::uint32_t>(member_count += end);
    require_member_count(member_count);
  }

  static PackedArray read_integers(ArrayReader& input, Index count, const char* name,
                                   bool allows_zero, Index bound) {
    input.require_elements(count);
    PackedArray array(count, static_cast<std::uint32_t>(bound - 1));
    Index first = 0;
    input.read_chunks<std::uint32_t>(count, [&](std::span<const std::uint32_t> values) {
      require_indices_below(name, values, bound);
      require_format(allows_zero || std::ranges::count(values, 0U) == 0, name, " must not be 0");
      array.fill_from(first, values);
      first += std::ssize(values);
    });
    return array;
  }

  MassArray read_masses(Index count) {
    if (masses_.element_size() < 4) {  // only integers are so narrow
      const Index bound = Index{1} << 8 * masses_.element_size();
      return MassArray::from_counts(read_integers(masses_, count, "masses", false, bound));
    }
    std::vector<float> masses;
    masses_.read_vector(count, masses);
    for (const float mass : masses) {
      require_format(mass > 0 && mass < 1e30F, "masses must be in (0, 1e30), got ", mass);
    }
    return masses;
  }

  void read_held_out_leaves(std::uint64_t count, Tree& tree) {
    require_format(!forest_.honest || count == 0,
                   "held_out_counts must be 0 in an honest forest, got ", count);
    held_out_gaps_.read_vector(count, tree.held_out_rows);
    std::partial_sum(tree.held_out_rows.begin(), tree.held_out_rows.end(),
                     tree.held_out_rows.begin());
    held_out_leaves_.read_vector(count, tree.held_out_leaves);
    require_indices_below("the sums of held_out_gaps", tree.held_out_rows, forest_.row_count);
    require_indices_below("held_out_leaves", tree.held_out_leaves, tree.leaf_count());
  }

  const Forest& forest_;
  ArrayReader headers_;
  SplitArrays splits_;
  ArrayReader leaf_sizes_, members_, masses_, values_, gains_;
  ArrayReader held_out_counts_, held_out_gaps_, held_out_leaves_;
};

/// `forest` has its sizes, but no trees yet.
inline std::vector<std::shared_ptr<const Tree>> read_trees(const ArchiveReader& archive,
                                                           const Forest& forest,
                                                           const Context& context) {
  // Small trees are read in batches, so that they share their reads from a file.
  constexpr Index kBatchNanoseconds = 300000;
  std::vector<TreeReader> batches;
  std::vector<Index> batch_starts{0};
  Index total_nanoseconds = 0;
  for (TreeReader reader(archive, forest); !reader.empty();) {
    Index end = batch_starts.back();
    const Index limit = total_nanoseconds + kBatchNanoseconds;
    for (; total_nanoseconds < limit && !reader.empty(); ++end)
      total_nanoseconds += reader.skip_tree();
    batches.push_back(reader.slice_skipped());
    batch_starts.push_back(end);
  }
  std::vector<std::shared_ptr<const Tree>> trees(batch_starts.back());
  const std::vector<Bag> bags = read_bags(archive, std::ssize(trees), forest.unit_count);
  std::vector<std::shared_ptr<const Projections>> projections(trees.size());
  ProjectionReader projection_reader(archive, forest.column_count);
  for (auto& list : projections) list = projection_reader.read_projections();
  const auto arena = std::make_shared<Arena>();
  const ParallelJob job{"loading", std::ssize(batches), static_cast<double>(total_nanoseconds)};
  parallel_for(context, job, [&](Index batch) {
    TreeReader reader = batches[batch];  // a copy, whose buffers end with it
    for (Index i = batch_starts[batch]; i < batch_starts[batch + 1]; ++i) {
      trees[i] = reader.read_tree(bags[i], projections[i], arena);
    }
  });
  return trees;
}

}  // namespace weald::detail
