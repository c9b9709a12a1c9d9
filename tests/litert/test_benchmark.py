"""The benchmark of converted networks runs, and compares networks that agree."""

import re

from benchmarks import deployment


def test_it_prints_a_row_for_each_network(capsys):
    deployment.main(["litert", "--networks", "mnist", "conv_relu_pool", "--seconds", "0"])
    rows = re.findall(r"^\| (\w+)(?: \| [\d.]+){3} \|$", capsys.readouterr().out, re.MULTILINE)
    assert rows == ["mnist", "conv_relu_pool"]
