"""Builds and runs the C++ tests, under the sanitizers if WEALD_SANITIZE is 1."""

import os
import subprocess
import sysconfig
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "cpp"


def test_cpp_suite(tmp_path):
    tools = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])

    def run(*command):
        subprocess.run(command, check=True, env={**os.environ, "PATH": tools})

    run(
        *("cmake", "-S", SOURCE, "-B", tmp_path, "-G", "Ninja"),
        f"-DCMAKE_PREFIX_PATH={sysconfig.get_path('purelib')}",
        f"-DWEALD_SANITIZE={os.environ.get('WEALD_SANITIZE', '0')}",
    )
    run("cmake", "--build", tmp_path)
    run(tmp_path / "weald_tests")
