"""Further families of forests, which vary the classic one."""
