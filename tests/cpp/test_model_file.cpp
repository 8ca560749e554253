// Saving and loading, of valid and of damaged files.
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "check.hpp"
#include "fitters.hpp"
#include "fuzz/read_model.hpp"

namespace weald::test {
namespace {

namespace fs = std::filesystem;

struct TemporaryDirectory {
  TemporaryDirectory() { fs::create_directory(path); }
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory() { fs::remove_all(path); }

  [[nodiscard]] Index count_files() const {
    return std::distance(fs::directory_iterator(path), {});
  }

  fs::path path = fs::temp_directory_path() / ("weald-test-" + std::to_string(getpid()));
};

Model make_model(Index tree_count) {
  const TestData data(20);
  return fit_distribution(data.make_set(), data.y, make_honest_options(tree_count));
}

bool is_rejected(std::string_view bytes, std::string_view message = "") {
  return throws<FormatError>(message, [&] { return from_bytes(bytes); });
}

/// Replaces the first element of one array, and repairs the checksum.
template <class T>
std::string overwrite_element(std::string bytes, std::string_view array_name, T value) {
  constexpr std::size_t kTypeAndCountSize = 9;
  const std::size_t offset = bytes.find(array_name) + array_name.size() + kTypeAndCountSize;
  std::memcpy(&bytes[offset], &value, sizeof value);
  return fuzz::repair_checksum(bytes);
}

}  // namespace

TEST(every_model_type_survives_a_round_trip) {
  const TemporaryDirectory directory;
  const Matrix x = TestData(30, 2).x;
  for (const auto& [name, model] : make_small_models()) {
    const ScopedTrace trace(name);
    save(model, directory.path / "modèle");
    const Model loaded = load(directory.path / "modèle");
    CHECK(to_bytes(loaded) == to_bytes(model));
    CHECK(loaded.type() == model.type() && loaded.capabilities() == model.capabilities());
    CHECK(loaded.estimand().parameters() == model.estimand().parameters());
    CHECK(have_same_bits(loaded.predict(x), model.predict(x)));
    CHECK(compute_weights(loaded.forest(), x, {}).values ==
          compute_weights(model.forest(), x, {}).values);
    CHECK(compute_gain_fractions(loaded.forest()) == compute_gain_fractions(model.forest()));
    CHECK(loaded.schema.column_names[3] == "größe" && loaded.schema.code(3, "中") == 70);
    CHECK(loaded.schema.output_names == model.schema.output_names);
    CHECK(loaded.attachments == model.attachments);
    if (!model.has_capability(Capability::out_of_bag)) continue;
    const Matrix training = TestData(model.forest().row_count).x;
    CHECK(have_same_bits(loaded.predict(loaded.out_of_bag(training)),
                         model.predict(model.out_of_bag(training))));
  }
  CHECK(directory.count_files() == 1);
}

// These files are never rewritten. A new format or model type adds its own, with --save.
TEST(models_saved_by_earlier_versions_keep_their_predictions) {
  const fs::path fixtures = fs::path(__FILE__).replace_filename("saved");
  for (const auto& entry : fs::recursive_directory_iterator(fixtures)) {
    if (entry.is_directory()) continue;
    const ScopedTrace trace(entry.path().string());
    const Model model = load(entry.path());
    const auto read_attachment = [&](const char* name, Index column_count) {
      const std::string& bytes = model.attachments.at(name);
      Matrix matrix(std::ssize(bytes) / 8 / column_count, column_count);
      std::memcpy(matrix.data(), bytes.data(), bytes.size());
      return matrix;
    };
    CHECK(is_close(model.predict(read_attachment("x", model.forest().column_count)),
                   read_attachment("expected", model.outputs())));
  }
}

TEST(file_larger_than_the_read_chunk_loads_completely) {
  const TemporaryDirectory directory;
  Model model = make_model(1);
  model.attachments["padding"].assign(300000, 'x');
  save(model, directory.path / "model");
  CHECK(load(directory.path / "model").attachments == model.attachments);
}

TEST(model_with_parts_in_python_attachments_is_rejected_natively) {
  Model model = make_model(1);
  model.attachments["python_only"] = "";
  const std::string bytes = to_bytes(model);
  CHECK(is_rejected(bytes, "load it with weald.load and save it again"));
  CHECK(read_model(bytes, Registry::list_model_types(), {}).attachments == model.attachments);
}

TEST(truncated_extended_or_modified_file_is_rejected) {
  const std::string valid = to_bytes(make_model(2));
  for (std::size_t offset = 0; offset < valid.size(); ++offset) {
    const ScopedTrace trace("byte", static_cast<Index>(offset));
    CHECK(is_rejected(valid.substr(0, offset)));
    CHECK(is_rejected(fuzz::repair_checksum(valid.substr(0, offset))));
    std::string modified = valid;
    modified[offset] = static_cast<char>(modified[offset] ^ 1 << offset % 8);
    CHECK(is_rejected(modified));
  }
  CHECK(is_rejected(valid + '\0', "damaged"));
  CHECK(is_rejected("", "not a weald model"));
  CHECK(is_rejected("x,y\n1,2\n3,4\n5,6\n7,8\n9,10\n", "not a weald model"));
}

TEST(newer_format_or_type_is_rejected_and_unknown_array_is_skipped) {
  const std::string valid = to_bytes(make_model(2));
  std::string newer = valid;
  ++newer[kMagic.size()];
  CHECK(is_rejected(fuzz::repair_checksum(newer), "upgrade weald"));
  CHECK(is_rejected(overwrite_element(valid, "header", Index{256}), "type 256: upgrade weald"));
  std::string extended = valid;
  extended.insert(kMagic.size() + 4, std::string("\3\0\0\0new\1\2\0\0\0\0\0\0\0ab", 18));
  CHECK(to_bytes(from_bytes(fuzz::repair_checksum(extended))) == valid);
}

TEST(invalid_parameters_are_rejected_with_their_values) {
  const auto models = make_small_models();
  const auto check_rejected = [&](const char* model, const char* name, double value,
                                  const char* message) {
    const std::string array_name = std::string(kParameterPrefix) + name;
    CHECK(is_rejected(overwrite_element(to_bytes(models.at(model)), array_name, value), message));
  };
  check_rejected("boosted", "stage_count", 0, "divisor of the 8 trees, got 0");
  check_rejected("boosted", "stage_count", 3, "divisor of the 8 trees, got 3");
  check_rejected("boosted", "stage_count", 1.5, "got 1.5");
  check_rejected("residual", "lower_bounds", 1000, "got 1000");
  check_rejected("residual", "upper_bounds", kNaN, "upper_bounds must be finite");
  check_rejected("causal", "treatment_count", 2, "responses");
  check_rejected("classes", "class_counts", 1, "integers in [0, 1)");
  check_rejected("local_linear", "linear_columns", 4, "[0, 3], got 4");
}

TEST(invalid_held_out_leaves_are_rejected) {
  const TestData data(20);
  const std::string valid = to_bytes(
      fit_regression(data.make_set(), data.y, make_classic_options(make_honest_options(4))));
  const std::uint8_t value = 200;
  CHECK(is_rejected(overwrite_element(valid, "held_out_counts", value), "expected at least 200"));
  CHECK(is_rejected(overwrite_element(valid, "held_out_gaps", value), "gaps must be below 20"));
  CHECK(is_rejected(overwrite_element(valid, "held_out_leaves", value), "leaves must be below"));
}

TEST(nested_components_are_rejected) {
  std::string bytes = to_bytes(make_small_models().at("residual"));
  // Gives the first component copies of the outer model's parameters, and then its type.
  for (const std::string name : {"parameters.lower_bounds", "parameters.upper_bounds"}) {
    const std::string prefix = make_component_prefix(0);
    const std::string array = prefix + bytes.substr(bytes.find(name), name.size() + 9 + 2 * 8);
    const std::string name_size{static_cast<char>(prefix.size() + name.size()), 0, 0, 0};
    bytes.insert(bytes.size() - 8, name_size + array);
  }
  CHECK(is_rejected(overwrite_element(bytes, "components.0.header", Index{Kind::residual.code}),
                    "requires 2 components, got 0"));
}

TEST(every_accepted_mutation_is_safe_to_use) {
  Random random(1);
  for (const auto& [name, model] : make_small_models()) {
    const ScopedTrace trace(name);
    const std::string valid = to_bytes(model);
    CHECK(fuzz::read_and_exercise(valid));
    for (int trial = 0; trial < 20; ++trial) {
      std::string mutated = valid;
      const Index byte = std::array<Index, 4>{0, 1, 255, random.below(256)}[trial % 4];
      mutated[random.below(std::ssize(valid))] = static_cast<char>(byte);
      fuzz::read_and_exercise(mutated);
    }
  }
}

TEST(failed_write_leaves_the_existing_file_intact) {
  const TemporaryDirectory directory;
  const fs::path path = directory.path / "model";
  const Model existing = make_model(1);
  const Model larger = make_model(200);
  save(existing, path);
  rlimit original_limit{};
  getrlimit(RLIMIT_FSIZE, &original_limit);
  const rlimit reduced_limit{fs::file_size(path), original_limit.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &reduced_limit);
  const bool has_failed = throws<fs::filesystem_error>("too large", [&] { save(larger, path); });
  setrlimit(RLIMIT_FSIZE, &original_limit);
  std::signal(SIGXFSZ, handler);
  CHECK(has_failed);
  CHECK(to_bytes(load(path)) == to_bytes(existing));
  CHECK(directory.count_files() == 1);
}

TEST(save_preserves_symlinks_and_permissions) {
  const TemporaryDirectory directory;
  const fs::path path = directory.path / "model";
  constexpr fs::perms kPrivate = fs::perms::owner_read | fs::perms::owner_write;
  save(make_model(1), path);
  fs::permissions(path, kPrivate);
  fs::create_symlink("model", directory.path / "link");
  save(make_model(2), directory.path / "link");
  CHECK(fs::is_symlink(directory.path / "link") && load(path).forest().size() == 2);
  CHECK(fs::status(path).permissions() == kPrivate);
}

TEST(error_names_an_invalid_path) {
  const TemporaryDirectory directory;
  const fs::path missing = directory.path / "missing" / "model";
  const std::string directory_name = directory.path.string();
  CHECK(throws<fs::filesystem_error>(missing.string(), [&] { return load(missing); }));
  CHECK(throws<fs::filesystem_error>(missing.string(), [&] { save(make_model(1), missing); }));
  CHECK(throws<fs::filesystem_error>(directory_name, [&] { return load(directory.path); }));
  CHECK(throws(directory_name + "' is a directory", [&] { save(make_model(1), directory.path); }));
  const std::ofstream empty(directory.path / "empty");
  CHECK(throws<FormatError>("not a weald model", [&] { return load(directory.path / "empty"); }));
}

}  // namespace weald::test
