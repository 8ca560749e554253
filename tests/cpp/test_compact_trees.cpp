// Trees that do not fit the usual 8 bytes of a node, and bags, against their definitions.
#include <numeric>

#include "check.hpp"
#include "fitters.hpp"

namespace weald::test {
namespace {

/// A search tree on `column`: leaf `l` has the values above `l` of the ascending thresholds.
struct SearchTree {
  std::vector<double> thresholds;
  std::uint32_t column = 0;
  Index column_count = 1;
  bool missing_right = false;

  // NOLINTNEXTLINE(misc-no-recursion): the depth is logarithmic
  void add_subtree(TreeBuilder& builder, Range leaves) const {
    if (leaves.size() == 1) return builder.add_leaf(leaves.begin == 0 ? 1 : 0);
    const Index middle = std::midpoint(leaves.begin, leaves.end);
    builder.add_split(column, thresholds[middle - 1], missing_right);
    add_subtree(builder, {leaves.begin, middle});
    add_subtree(builder, {middle, leaves.end});
  }

  [[nodiscard]] Model make_model(Index tree_count) const {
    auto tree = std::make_shared<Tree>();
    TreeBuilder builder(*tree, std::ssize(thresholds) + 1, column_count);
    add_subtree(builder, {0, std::ssize(thresholds) + 1});
    tree->members.push_back(0);
    Forest forest;
    forest.trees.assign(tree_count, tree);
    forest.row_count = 1;
    forest.column_count = column_count;
    return {forest, Kind::mean, Matrix::Zero(1, 1)};
  }

  /// Every column of query row `i` is `values[i]`.
  void check_leaves(const Model& model, std::span<const double> values) const {
    const Index tree_count = model.forest().size();
    std::vector<std::int32_t> leaves(values.size() * tree_count);
    const Table x(Column::of(values.data()), std::ssize(values), column_count, 0);
    find_leaves(model.forest(), x, {1}, leaves.data());
    for (Index i = 0; i < std::ssize(leaves); ++i) {
      const double value = values[i / tree_count];
      const Index observed_leaf = std::ranges::lower_bound(thresholds, value) - thresholds.begin();
      const Index missing_leaf = missing_right ? std::ssize(thresholds) : 0;
      CHECK(leaves[i] == (std::isnan(value) ? missing_leaf : observed_leaf));
    }
  }

  /// Queries at and beside some thresholds: in a batch and alone, and with a missing value.
  void check_model(const Model& model, Index query_count) const {
    std::vector<double> values;
    Random random(1);
    while (std::ssize(values) < query_count) {
      const double value = thresholds[random.below(std::ssize(thresholds))];
      values.insert(values.end(), {value, std::nextafter(value, -kInfinity),
                                   std::nextafter(value, kInfinity), value + 0.25});
    }
    check_leaves(model, values);
    check_leaves(model, std::span(values).first(1));
    values.push_back(kNaN);
    check_leaves(model, values);
    check_leaves(model, std::span(values).last(1));
  }
};

std::vector<double> make_sequence(Index count, double first, double step) {
  std::vector<double> values(count);
  for (Index i = 0; i < count; ++i) values[i] = first + step * static_cast<double>(i);
  return values;
}

}  // namespace

TEST(thresholds_that_share_their_upper_half_are_compared_exactly) {
  const std::vector<std::vector<double>> cases{
      make_sequence(40, 1, 0x1p-52),
      make_sequence(40, -1.7e18, 1024),
      make_sequence(40, -20, 1),
      {-kInfinity, -1e300, -5e-324, 0, 5e-324, 1e-300, 0.1, 1e300, kInfinity}};
  for (Index i = 0; i < 2 * std::ssize(cases); ++i) {
    const ScopedTrace trace("case", i);
    const SearchTree search{.thresholds = cases[i / 2], .missing_right = i % 2 == 1};
    search.check_model(search.make_model(3), 300);
    search.check_model(from_bytes(to_bytes(search.make_model(3))), 300);
  }
}

TEST(splits_on_any_column_reach_their_leaves) {
  for (const std::uint32_t column : {254, 255, 65533, 65534, (1 << 24) - 1}) {
    const ScopedTrace trace("column", column);
    const SearchTree search{make_sequence(9, 0.1, 1), column, Index{column} + 1, column % 2 == 1};
    const Model model = from_bytes(to_bytes(search.make_model(1)));
    CHECK(model.forest().trees[0]->wide_nodes.size() == (column < 65534 ? 0 : 9));
    search.check_model(model, 8);
    search.check_model(search.make_model(400), 4);  // so many trees convert whole rows
  }
}

TEST(distant_children_are_reached_in_narrow_and_wide_tables) {
  for (const Index column_count : {255, 256}) {
    const ScopedTrace trace("columns", column_count);
    const SearchTree search{make_sequence(70000, 0.1, 1), 254, column_count, column_count == 255};
    const Model model = from_bytes(to_bytes(search.make_model(2)));
    const Tree& tree = *model.forest().trees[0];
    CHECK(tree.has_long_offsets == (column_count == 255));
    CHECK(tree.wide_nodes.empty() == tree.has_long_offsets);
    search.check_model(model, 400);
  }
}

TEST(loaded_tree_and_its_copy_outlive_their_model) {
  const SearchTree search{make_sequence(3000, 0.1, 1)};
  // Enough nodes that the last trees share a chunk of their arena.
  Forest forest = from_bytes(to_bytes(search.make_model(14))).forest();
  forest.trees = {forest.trees[13], std::make_shared<Tree>(*forest.trees[12])};
  CHECK(forest.trees[0]->nodes.get_allocator().arena != nullptr);
  CHECK(forest.trees[1]->nodes.get_allocator().arena == nullptr);
  search.check_model(Model(forest, Kind::mean, Matrix::Zero(1, 1)), 40);
}

TEST(bag_has_its_units_as_a_bitmap_and_as_a_list) {
  constexpr Index kUnitCount = 3001;
  Random random(2);
  for (const double fraction : {0.0, 0.001, 0.03, 0.5}) {
    std::vector<std::uint8_t> bits(ceil_div(kUnitCount, 8));
    std::vector<bool> expected(kUnitCount);
    for (Index unit = 0; unit < kUnitCount; ++unit) {
      expected[unit] = random.uniform() < fraction || (fraction > 0 && unit == kUnitCount - 1);
      if (expected[unit]) bits[unit / 8] |= 1U << unit % 8;
    }
    const Bag bag = Bag::from_bitmap(bits);
    CHECK(bag.block_starts().empty() == (fraction == 0.5));
    CHECK(bag.size() == std::count(expected.begin(), expected.end(), true));
    for (std::uint32_t unit = 0; unit < kUnitCount; ++unit) {
      CHECK(bag.contains(unit) == expected[unit]);
    }
  }
}

TEST(file_stores_small_bags_as_lists_and_equal_bags_once) {
  constexpr Index kRows = 4000;
  const Matrix x = tabulate(kRows, 1, [](Index i, Index) { return i; });
  Options options = make_honest_options(2);
  options.rows.fraction = 0.01;
  const Model model = fit_regression(Table(x), x, options);
  Forest forest = model.forest();
  forest.trees.insert(forest.trees.end(), 50, forest.trees[1]);
  const std::string bytes = to_bytes(Model(forest, Kind::mean, x));
  CHECK(ArchiveReader({"file", bytes}, {})["in_bag"].size() == 2 * 40);
  const Forest loaded = from_bytes(bytes).forest();
  CHECK(loaded.trees[51]->in_bag.bytes().data() == loaded.trees[1]->in_bag.bytes().data());
  for (Index i = 0; i < 2; ++i) CHECK(loaded.trees[i]->in_bag == forest.trees[i]->in_bag);
}

TEST(file_of_many_chunks_is_written_in_pieces_and_verified_whole) {
  const SearchTree search{make_sequence(9000, 0.1, 1)};
  const Model model = search.make_model(5);
  const std::string bytes = to_bytes(model);
  const ArchiveWriter archive = make_archive(model);
  CHECK(archive.size() == bytes.size());
  archive.write([&](std::string_view piece) { CHECK(piece.size() < bytes.size() / 6); }, {1});

  const auto path = std::filesystem::temp_directory_path() /
                    ("weald-chunks-" + std::to_string(std::random_device()()));
  save(model, path);
  CHECK(to_bytes(load(path, {2})) == bytes);
  write_file(path, [&](File& file) {
    std::string modified = bytes;
    modified[bytes.size() / 2] ^= 1;
    file.append(modified);
  });
  CHECK(throws<FormatError>("checksum", [&] { return load(path); }));
  std::filesystem::remove(path);
}

}  // namespace weald::test
