"""What `save` does with the owner, group, mode, ACL and links of the file that it replaces."""

import errno
import os
import stat
import struct
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import weald

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
as_root = pytest.mark.skipif(sys.platform != "linux" or os.getuid() != 0, reason="needs root")

USER, OTHER_USER, GROUP, OTHER_GROUP = 54321, 54322, 54323, 54324
ACCESS_ACL = "system.posix_acl_access"
# user::rw-, user:12345:r--, group::---, mask::r--, other::---
ACL_ENTRIES = [(1, 6, -1), (2, 4, 12345), (4, 0, -1), (16, 4, -1), (32, 0, -1)]


@pytest.fixture(scope="module")
def forest():
    return weald.RandomForestRegressor(2, random_state=0).fit(np.eye(9), np.arange(9))


@pytest.fixture
def path(tmp_path, monkeypatch):
    """Return an existing file by a relative path, which any user can resolve."""
    tmp_path.chmod(0o777)
    monkeypatch.chdir(tmp_path)
    Path("model").write_bytes(b"previous")
    return Path("model")


@contextmanager
def switch_user():
    group = os.getegid()
    os.setegid(GROUP)
    os.seteuid(USER)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(group)


def set_acl(path, attribute=ACCESS_ACL):
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in ACL_ENTRIES)
    try:
        os.setxattr(path, attribute, acl)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        pytest.skip("needs a file system with ACLs")


def get_access(path):
    status = path.stat()
    acl = os.getxattr(path, ACCESS_ACL) if ACCESS_ACL in os.listxattr(path) else None
    return status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode), acl


@as_root
def test_the_owner_group_mode_and_acl_are_kept(forest, path):
    os.chown(path, OTHER_USER, OTHER_GROUP)
    set_acl(path)
    expected = get_access(path)
    forest.save(path)
    assert get_access(path) == expected


def test_only_a_new_file_inherits_the_default_acl(forest, path):
    path.chmod(0o640)
    set_acl(".", "system.posix_acl_default")
    expected = get_access(path)
    forest.save(path)
    assert get_access(path) == expected
    forest.save("new")
    Path("reference").touch()
    assert get_access(Path("new")) == get_access(Path("reference"))


@as_root
@pytest.mark.parametrize(
    ("owner", "group", "mode", "has_acl", "expected_mode"),
    [
        (OTHER_USER, GROUP, 0o660, False, 0o660),
        (USER, OTHER_GROUP, 0o640, False, 0o600),
        (USER, OTHER_GROUP, 0o604, False, 0o600),
        (USER, OTHER_GROUP, 0o664, False, 0o644),
        (USER, OTHER_GROUP, 0o640, True, 0o600),
    ],
)
def test_access_is_not_widened_if_chown_fails(
    forest, path, owner, group, mode, has_acl, expected_mode
):
    os.chown(path, owner, group)
    path.chmod(mode)
    if has_acl:
        set_acl(path)
    with switch_user():
        forest.save(path)
    assert get_access(path) == (USER, GROUP, expected_mode, None)


def test_a_read_only_file_is_not_replaced(forest, path):
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="model"):
        forest.save(path)
    assert path.read_bytes() == b"previous"
    assert list(Path().iterdir()) == [path]


@as_root
def test_a_file_that_only_another_user_may_write_is_not_replaced(forest, path):
    path.chmod(0o644)
    with switch_user(), pytest.raises(PermissionError, match="model"):
        forest.save(path)
    assert path.read_bytes() == b"previous"


def test_a_chain_of_relative_dangling_links_is_followed(forest, tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "directory").symlink_to("a/b")
    (tmp_path / "a/b/second").symlink_to("../target")
    (tmp_path / "first").symlink_to("directory/second")
    for _ in range(2):  # The target exists the second time.
        forest.save(tmp_path / "first")
        assert (tmp_path / "first").is_symlink()
        assert (tmp_path / "a/b/second").is_symlink()
        assert weald.load(tmp_path / "a/target").n_estimators == 2


def test_a_cycle_of_links_is_an_error(forest, tmp_path):
    (tmp_path / "cycle").symlink_to("cycle")
    with pytest.raises(OSError, match="cycle") as raised:
        forest.save(tmp_path / "cycle")
    assert raised.value.errno == errno.ELOOP
