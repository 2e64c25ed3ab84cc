"""`make test-lower` runs this, to show that its environment holds the very releases that the package names."""

from importlib.metadata import requires, version

from packaging.requirements import Requirement
from packaging.version import Version


def test_each_dependency_is_at_its_lower_bound():
    needed = [need for need in map(Requirement, requires("profbench-utils")) if not need.marker]
    bounds = {need.name: Version(spec.version) for need in needed for spec in need.specifier if spec.operator == ">="}
    assert {need.name: Version(version(need.name)) for need in needed} == bounds
