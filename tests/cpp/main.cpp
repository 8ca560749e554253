// weald_tests [NAME...] runs the named tests, or all. --list prints their names, and
// --save DIRECTORY writes a small model of each type, as in the directory `saved`.
#include "check.hpp"
#include "fitters.hpp"

namespace weald::test {
namespace {

bool run_test(const std::string& name) {
  check_count = failure_count = 0;
  try {
    registered_tests.at(name)();
  } catch (const std::exception& error) {
    std::cerr << "threw: " << error.what() << '\n';
    ++failure_count;
  }
  std::cerr << name << ": " << failure_count << " of " << check_count << " checks failed\n";
  return failure_count == 0 && check_count > 0;
}

int run(std::vector<std::string> names) {
  if (names.size() == 2 && names[0] == "--save") {
    std::filesystem::create_directories(names[1]);
    const Matrix x = TestData(6, 2).x;
    for (auto [name, model] : make_small_models()) {
      model.attachments["x"] = get_bytes(x);
      model.attachments["expected"] = get_bytes(model.predict(x));
      save(model, names[1] + "/" + name + ".weald");
    }
    return 0;
  }
  if (names.size() == 1 && names[0] == "--list") {
    for (const auto& entry : registered_tests) std::cout << entry.first << '\n';
    return 0;
  }
  if (names.empty()) {
    for (const auto& entry : registered_tests) names.push_back(entry.first);
  }
  return std::ranges::count_if(names, run_test) == std::ssize(names) ? 0 : 1;
}

}  // namespace
}  // namespace weald::test

int main(int argc, char** argv) { return weald::test::run({argv + 1, argv + argc}); }
