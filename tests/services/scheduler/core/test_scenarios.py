"""Each scenario states what must and must not follow, and its whole log stands beside it."""

from pathlib import Path

from tests.support.scenarios import check_scenario, scenarios_in


@scenarios_in(Path(__file__).parent / "scenarios")
def test_scenario(path, request):
    check_scenario(path, request)
