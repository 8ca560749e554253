// The owner, group, mode and ACL that a file passes on to its replacement. POSIX only.
#pragma once

#ifndef _WIN32

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <optional>
#include <string>

#ifdef __linux__
#include <linux/limits.h>
#include <sys/xattr.h>
#endif

namespace weald::detail {

/// The access ACL of Linux. A file without one has an empty string.
struct AccessControlList {
#ifdef __linux__
  static constexpr const char* kAttribute = "system.posix_acl_access";

  static bool is_absent(int error) { return error == ENODATA || error == ENOTSUP; }

  static std::optional<std::string> read(const std::filesystem::path& path) {
    std::string acl(XATTR_SIZE_MAX, '\0');
    const ssize_t size = getxattr(path.c_str(), kAttribute, acl.data(), acl.size());
    if (size < 0 && !is_absent(errno)) return std::nullopt;
    acl.resize(size < 0 ? 0 : size);
    return acl;
  }

  /// An empty `acl` removes the one that a new file inherits from its directory.
  static bool write(int descriptor, const std::string& acl) {
    if (acl.empty()) return fremovexattr(descriptor, kAttribute) == 0 || is_absent(errno);
    return fsetxattr(descriptor, kAttribute, acl.data(), acl.size(), 0) == 0;
  }
#else
  static std::optional<std::string> read(const std::filesystem::path&) { return ""; }
  static bool write(int, const std::string&) { return true; }
#endif
};

/// Gives the open file, which only its owner may access so far, the access rights of `source`.
/// What the process may not copy makes them narrower, never wider. On failure, sets errno and
/// returns false.
inline bool copy_file_access(const std::filesystem::path& source, int descriptor) {
  struct stat status{};
  if (stat(source.c_str(), &status) != 0) return false;
  const std::optional<std::string> acl = AccessControlList::read(source);
  const bool has_same_group = fchown(descriptor, static_cast<uid_t>(-1), status.st_gid) == 0;
  mode_t mode = status.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO);
  // An ACL has an entry for the file's group, so it is valid only with that group.
  if (!acl || (!has_same_group && !acl->empty()) || !AccessControlList::write(descriptor, *acl)) {
    mode &= S_IRWXU;
  } else if (!has_same_group) {
    // Users move between "group" and "other", so each keeps only the rights that both had.
    const mode_t common = mode & (mode >> 3) & S_IRWXO;
    mode = (mode & S_IRWXU) | (common << 3) | common;
  }
  if (fchmod(descriptor, mode) != 0) return false;
  // Only a privileged process may change the owner. Otherwise the writer owns the file.
  [[maybe_unused]] const int result = fchown(descriptor, status.st_uid, static_cast<gid_t>(-1));
  return true;
}

}  // namespace weald::detail

#endif
