// Ordered columns, and the encoding of names and levels.
#include "check.hpp"
#include "weald/forests/registry.hpp"
#include "weald/io/reader.hpp"
#include "weald/io/writer.hpp"
#include "weald/model/merge.hpp"

namespace weald::test {
namespace {

/// One column of the codes 0, 1 and 3. Its response is the square of the code.
Matrix make_codes() {
  Matrix x(60, 1);
  for (Index i = 0; i < x.rows(); ++i) x(i, 0) = i % 3 == 2 ? 3 : static_cast<double>(i % 3);
  return x;
}

Model fit_codes(const Schema& schema, std::uint64_t seed = 0) {
  const Matrix x = make_codes();
  const Matrix y = x.array().square();
  Options options = Options::classic(1);
  options.trees = 4;
  options.seed = seed;
  options.tree.monotone = {1};
  return fit_regression(TrainingSet(x, {.schema = schema}), y, options);
}

Schema make_ordered_schema() { return {.ordered_levels = {{0, {"s", "m", "l", "xl"}}}}; }

}  // namespace

TEST(an_ordered_column_is_split_as_its_codes_and_keeps_its_levels_in_the_file) {
  const Model model = from_bytes(to_bytes(fit_codes(make_ordered_schema())));
  const Matrix queries = Eigen::Vector4d(0, 1, 2, 3);
  CHECK(model.predict(queries) == fit_codes({}).predict(queries));
  CHECK(model.schema.ordered_levels == make_ordered_schema().ordered_levels);
  CHECK(model.schema.levels.empty());
  CHECK(model.schema.code(0, "l") == 2 && std::isnan(model.schema.code(0, "xs")));
}

TEST(invalid_ordered_columns_are_rejected) {
  const auto is_rejected = [](const char* message, const Schema& schema) {
    return throws<std::invalid_argument>(message, [&] { return fit_codes(schema); });
  };
  CHECK(is_rejected("must hold integer codes in [0, 2), got 3",
                    {.ordered_levels = {{0, {"s", "m"}}}}));
  CHECK(is_rejected("must be in [0, 0], got 1", {.ordered_levels = {{1, {"s"}}}}));
  CHECK(is_rejected("both levels and", {.levels = {{0, {"s"}}}, .ordered_levels = {{0, {"s"}}}}));
  const std::vector models{fit_codes(make_ordered_schema()),
                           fit_codes({.ordered_levels = {{0, {"xl", "l", "m", "s"}}}}, 1)};
  CHECK(throws<std::invalid_argument>("same order", [&] { return merge(models); }));
}

TEST(text_that_is_not_utf8_is_rejected) {
  for (const char* valid :
       {"", "größe", "中", "\xED\x9F\xBF", "\xF0\x90\x80\x80", "\xF4\x8F\xBF\xBF"}) {
    CHECK(find_invalid_utf8(valid) == std::string_view::npos);
  }
  for (const char* invalid : {"a\x80", "a\xC3", "a\xC3z", "a\xC0\x80", "a\xE0\x9F\xBF",
                              "a\xED\xA0\x80", "a\xF0\x8F\xBF\xBF", "a\xF4\x90\x80\x80", "a\xFF"}) {
    CHECK(find_invalid_utf8(invalid) == 1);
  }
  const std::vector<std::string> texts{"caf\xE9"};
  for (const Schema& schema :
       {Schema{.column_names = texts}, Schema{.levels = {{0, texts}}},
        Schema{.output_names = texts}, Schema{.ordered_levels = {{0, texts}}}}) {
    CHECK(
        throws<std::invalid_argument>("UTF-8, got 'caf\\xe9'", [&] { return fit_codes(schema); }));
  }
  CHECK(throws<std::invalid_argument>("UTF-8",
                                      [&] { return make_ordered_schema().code(0, texts[0]); }));
}

}  // namespace weald::test
