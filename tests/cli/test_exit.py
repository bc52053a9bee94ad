import subprocess
import sys


def test_training_ends_without_a_report_of_leaks(tmp_path):
    command = [sys.executable, "-m", "hakg_pyg", "train", "demo", "--recipe", "itemknn"]
    printed = subprocess.run([*command, "--out", tmp_path], capture_output=True, text=True)
    assert printed.returncode == 0
    assert "leaked" not in printed.stderr
