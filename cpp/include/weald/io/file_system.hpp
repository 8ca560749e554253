// Opens, reads and atomically replaces files. Failures throw std::filesystem::filesystem_error.
#pragma once

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <memory>
#include <random>
#include <span>
#include <string>

#ifdef _WIN32
#include <io.h>
#else
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#endif

#include "weald/detail/checks.hpp"
#include "weald/io/file_access.hpp"

namespace weald::detail {

[[noreturn]] inline void throw_file_error(const std::filesystem::path& path, int error) {
  throw std::filesystem::filesystem_error("model file", path, {error, std::generic_category()});
}

class File {
 public:
  /// `create_private` gives access to the owner only, whatever the umask and the default ACL.
  enum class Mode : std::uint8_t { read, create, create_private };

  /// Errors name `display_path`, the path that the caller passed.
  File(const std::filesystem::path& path, Mode mode, std::filesystem::path display_path)
      : display_path_(std::move(display_path)) {
    const bool is_new = mode != Mode::read;
#ifdef _WIN32
    file_.reset(_wfopen(path.c_str(), is_new ? L"wbx" : L"rb"));
#else
    const int flags = O_CLOEXEC | (is_new ? O_WRONLY | O_CREAT | O_EXCL : O_RDONLY);
    const int descriptor = open(path.c_str(), flags, mode == Mode::create_private ? 0600 : 0666);
    require_success(descriptor >= 0);
    file_.reset(fdopen(descriptor, is_new ? "wb" : "rb"));
    if (!file_) close(descriptor);
#endif
    require_success(file_ != nullptr);
    std::setvbuf(file_.get(), nullptr, _IONBF, 0);  // the callers have buffers of their own
  }

  /// Opens a file for reading.
  explicit File(const std::filesystem::path& path) : File(path, Mode::read, path) {}

  void copy_access_from([[maybe_unused]] const std::filesystem::path& source) {
#ifndef _WIN32
    require_success(copy_file_access(source, fileno(file_.get())));
#endif
  }

  void append(std::string_view bytes) {
    require_success(std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size());
  }

  void flush_to_disk() {
#ifdef _WIN32
    require_success(_commit(_fileno(file_.get())) == 0);
#else
    require_success(fsync(fileno(file_.get())) == 0);
#endif
  }

  /// The size of the open file, which its path may no longer name.
  [[nodiscard]] Index size() const {
#ifdef _WIN32
    return _filelengthi64(_fileno(file_.get()));
#else
    struct stat status{};
    require_success(fstat(fileno(file_.get()), &status) == 0);
    if (S_ISDIR(status.st_mode)) throw_file_error(display_path_, EISDIR);
    if (S_ISFIFO(status.st_mode)) throw_file_error(display_path_, ESPIPE);
    return status.st_size;
#endif
  }

  /// Thread-safe. Returns the number of bytes read, which is smaller only at the end of the file.
  [[nodiscard]] std::size_t read_at(Index offset, std::span<char> out) const {
#ifdef _WIN32
    _lock_file(file_.get());
    const bool has_moved = _fseeki64(file_.get(), offset, SEEK_SET) == 0;
    const std::size_t count = has_moved ? std::fread(out.data(), 1, out.size(), file_.get()) : 0;
    _unlock_file(file_.get());
    require_success(has_moved && std::ferror(file_.get()) == 0);
#else
    std::size_t count = 0;
    for (ssize_t result = 1; result > 0 && count < out.size(); count += result) {
      result = pread(fileno(file_.get()), &out[count], out.size() - count,
                     offset + static_cast<Index>(count));
      require_success(result >= 0);
    }
#endif
    return count;
  }

 private:
  struct Close {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  void require_success(bool succeeded) const {
    if (!succeeded) throw_file_error(display_path_, errno);
  }

  std::filesystem::path display_path_;
  std::unique_ptr<std::FILE, Close> file_;
};

/// The path at the end of a chain of symbolic links. It need not exist.
inline std::filesystem::path follow_symlinks(const std::filesystem::path& path) {
  constexpr int kMaxLinks = 64;
  std::filesystem::path target = path;
  for (int link_count = 0; std::filesystem::is_symlink(target); ++link_count) {
    if (link_count == kMaxLinks) throw_file_error(path, ELOOP);
    target = target.parent_path() / std::filesystem::read_symlink(target);
  }
  return target;
}

/// A rename needs only the directory's permissions, so the file's own are checked here. A file
/// with no write permission bit is read-only for root too.
inline void require_replaceable(const std::filesystem::path& path,
                                const std::filesystem::file_status& status) {
  using std::filesystem::perms;
  if (!std::filesystem::is_regular_file(status)) {
    throw std::invalid_argument(format_message("path must name a regular file, but '",
                                               path.string(), "' is a directory or a device"));
  }
  constexpr perms kWrite = perms::owner_write | perms::group_write | perms::others_write;
  if ((status.permissions() & kWrite) == perms::none) throw_file_error(path, EACCES);
#ifndef _WIN32
  if (faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0) throw_file_error(path, errno);
#endif
}

/// Has `write` fill a temporary file and renames it, so an existing file is replaced atomically.
inline void write_file(const std::filesystem::path& path, const std::function<void(File&)>& write) {
  namespace fs = std::filesystem;
  const fs::file_status status = fs::status(path);
  const bool is_replacement = fs::exists(status);
  if (is_replacement) require_replaceable(path, status);
  const fs::path target = follow_symlinks(path);
  const fs::path temporary_path =
      target.parent_path() / (".weald-" + std::to_string(std::random_device()()));
  // The file holds training responses, so it is never more readable than the one it replaces.
  auto file = std::make_unique<File>(
      temporary_path, is_replacement ? File::Mode::create_private : File::Mode::create, path);
  try {
    if (is_replacement) file->copy_access_from(target);
    write(*file);
    file->flush_to_disk();
    file.reset();
    std::error_code error;
    fs::rename(temporary_path, target, error);
    if (error) throw fs::filesystem_error("model file", path, error);
  } catch (...) {
    file.reset();
    std::error_code ignored;
    fs::remove(temporary_path, ignored);
    throw;
  }
}

}  // namespace weald::detail
