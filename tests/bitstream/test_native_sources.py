"""Rules for the C sources that no compiler enforces."""

import re
from pathlib import Path

NATIVE = Path(__file__).parents[2] / "native"


def code_of(path):
    return re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.DOTALL)


def test_offsetof_never_gets_a_subscript():
    """Compilers disagree on those. A macro could be handed one, so none may use offsetof."""
    code = "\n".join(code_of(path) for path in NATIVE.rglob("*.[ch]")).replace("\\\n", "")
    uses = re.findall(r"^.*offsetof.*$", code, flags=re.MULTILINE)
    assert uses
    for line in uses:
        assert not line.startswith("#")
        assert "offsetof" not in re.sub(r"offsetof\(\w+, \w+\)", "", line)
