// Writes and reads the projections of oblique and rotated trees.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <ranges>
#include <vector>

#include "weald/io/bags.hpp"
#include "weald/io/node_reader.hpp"

namespace weald::detail {

/// A tree's entry in the array "projection_kinds".
enum class ProjectionKind : std::uint8_t { none, new_scales, previous_scales };

inline void write_projections(ArchiveWriter& archive, const Forest& forest) {
  if (!forest.has_projections()) return;
  std::vector<std::uint32_t> kinds;
  std::vector<std::uint32_t> counts;
  std::vector<double> scales;
  std::vector<const Projections*> lists;
  for (const auto& tree : forest.trees) {
    const Projections* list = tree->projections.get();
    ProjectionKind kind = ProjectionKind::none;
    if (list != nullptr) {
      // Batches of one fit have equal scales, and give the same file as a single batch.
      const bool is_repeated = !lists.empty() && (list->scales == lists.back()->scales ||
                                                  *list->scales == *lists.back()->scales);
      kind = is_repeated ? ProjectionKind::previous_scales : ProjectionKind::new_scales;
      for (const auto& [center, factor] :
           std::span(*list->scales).first(is_repeated ? 0 : list->column_count())) {
        scales.insert(scales.end(), {center, factor});
      }
      counts.push_back(static_cast<std::uint32_t>(list->size()));
      lists.push_back(list);
    }
    kinds.push_back(static_cast<std::uint32_t>(kind));
  }
  const auto produce_terms = [&lists]<class T>(T ProjectionTerm::* field) {
    return [lists, field](const auto& append) {
      std::vector<T> values;
      for (const Projections* list : lists) {
        values.clear();
        for (const ProjectionTerm& term : list->terms) values.push_back(term.*field);
        append(values);
      }
    };
  };
  archive.add_integers("projection_kinds", make_producer(std::move(kinds)));
  archive.add_integers("projection_counts", make_producer(std::move(counts)));
  archive.add_array<double>("projection_scales", make_producer(std::move(scales)));
  archive.add_integers("projection_sizes", [lists](const auto& append) {
    for (const Projections* list : lists) append(view_differences(list->starts));
  });
  archive.add_integers("projection_columns", forest.column_count - 1,
                       produce_terms(&ProjectionTerm::column));
  archive.add_array<float>("projection_weights", produce_terms(&ProjectionTerm::weight));
  archive.add_array<float>("projection_fractions", produce_terms(&ProjectionTerm::fraction));
}

class ProjectionReader {
 public:
  ProjectionReader(const ArchiveReader& archive, Index column_count)
      : column_count_(column_count),
        kinds_(archive.get_optional("projection_kinds")),
        counts_(archive.get_optional("projection_counts")),
        scales_(archive.get_optional("projection_scales")),
        sizes_(archive.get_optional("projection_sizes")),
        columns_(archive.get_optional("projection_columns")),
        weights_(archive.get_optional("projection_weights")),
        fractions_(archive.get_optional("projection_fractions")) {}

  /// Those of the next tree, or null if it has none.
  std::shared_ptr<const Projections> read_projections() {
    using enum ProjectionKind;
    const auto kind =
        ProjectionKind{kinds_.empty() ? std::uint8_t{0} : kinds_.read_value<std::uint8_t>()};
    if (kind == none) return nullptr;
    if (kind == new_scales) read_scales();
    require_format(kind <= previous_scales && current_scales_,
                   "projection_kinds must be 0, 1 or, after a 1, 2, got ", static_cast<int>(kind));
    auto list = std::make_shared<Projections>(Projections{current_scales_});
    const auto count = counts_.read_value<std::uint32_t>();
    require_format(count <= kMaxProjections, "projection_counts must be at most ", kMaxProjections,
                   ", got ", count);
    sizes_.read_vector(count, integers_);
    list->starts.reserve(count + 1);
    std::uint64_t term_count = 0;
    for (const std::uint32_t size : integers_) {
      term_count += size;
      require_format(size > 0 && term_count <= kMaxRows,
                     "projection_sizes must be positive and sum to at most ", kMaxRows,
                     " in a tree, got ", size);
      list->starts.push_back(static_cast<std::uint32_t>(term_count));
    }
    columns_.read_vector(term_count, integers_);
    require_indices_below("projection_columns", integers_, column_count_);
    weights_.read_vector(term_count, weight_buffer_);
    fractions_.read_vector(term_count, fraction_buffer_);
    list->terms.reserve(term_count);
    for (std::size_t i = 0; i < term_count; ++i) {
      const float weight = weight_buffer_[i];
      require_format(weight != 0 && std::abs(weight) <= 2,
                     "projection_weights must be in [-2, 2] and not 0, got ", weight);
      const float fraction = fraction_buffer_[i];
      require_format(fraction >= 0 && fraction <= 1, "projection_fractions must be in [0, 1], got ",
                     fraction);
      list->terms.push_back({integers_[i], weight, fraction});
    }
    return list;
  }

 private:
  /// Together with the columns, they must fit the feature of a `SplitNode`.
  static constexpr std::uint32_t kMaxProjections = 1U << 28;

  void read_scales() {
    std::vector<double> numbers;
    scales_.read_vector(2 * column_count_, numbers);
    auto scales = std::make_shared<ColumnScales>();
    for (Index column = 0; column < column_count_; ++column) {
      const auto [center, factor] =
          scales->emplace_back(ColumnScale{numbers[2 * column], numbers[2 * column + 1]});
      require_format(std::isfinite(center) && std::isfinite(factor) && factor > 0,
                     "projection_scales must have a finite center and a positive factor, got ",
                     center, " and ", factor);
    }
    current_scales_ = std::move(scales);
  }

  Index column_count_;
  ArrayReader kinds_, counts_, scales_, sizes_, columns_, weights_, fractions_;
  std::shared_ptr<const ColumnScales> current_scales_;
  std::vector<std::uint32_t> integers_;
  std::vector<float> weight_buffer_, fraction_buffer_;
};

}  // namespace weald::detail
