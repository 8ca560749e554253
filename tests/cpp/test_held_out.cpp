// Held-out queries, against forests from which the row's cluster was removed.
#include "check.hpp"
#include "fitters.hpp"

namespace weald::test {

TEST(held_out_row_is_predicted_as_if_its_unit_were_not_a_member) {
  const TestData data(240);
  for (const char* name : {"mean", "classes", "quantiles", "votes"}) {
    for (const Index max_depth : {0, 1}) {
      const ScopedTrace trace(name, max_depth);
      Options options = make_honest_options(12);
      options.tree.max_depth = max_depth;
      const Model model = std::string_view(name) == "votes"
                              ? fit_classification(data.make_set(), data.labels, options,
                                                   {.hard_voting = true, .counts = {2, 9}})
                              : get_fitters().at(name)(data, options, {});
      for (std::uint32_t row = 0; row < 20; ++row) {
        const Matrix actual = model.predict(Query::make_held_out({&row, 1}));
        const Forest& original = model.forest();
        const Forest reduced = detail::transform_trees(original, {}, [&](Index, Tree& tree) {
          const bool is_member = std::ranges::count(tree.members, row) > 0;
          detail::filter_members(tree, [&](Index, Index member) {
            return is_member && original.get_unit(member) != original.get_unit(row);
          });
        });
        const Model expected(reduced, model.estimand(), model.targets());
        const Matrix x = data.x.row(row);
        CHECK(is_close(actual, expected.predict(x)));
        // The copy must not reuse the index of the original.
        CHECK(expected.weights(Query::make_held_out({&row, 1})).rows.empty());
      }
    }
  }
}

}  // namespace weald::test
