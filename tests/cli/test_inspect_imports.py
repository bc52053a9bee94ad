import subprocess
import sys


def test_inspect_loads_only_what_it_needs():
    code = "import sys, hakg_pyg.cli as c; c.main(['inspect', 'demo']); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "sizes: users 1500" in output
    assert {"torch_geometric", "geoopt", "numba", "matplotlib", "openpyxl"}.isdisjoint(
        output.split()
    )
