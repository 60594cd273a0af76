import pytest

_FIGURES = {}


@pytest.fixture
def report(benchmark, request):
    """Record figures with the benchmark, and print them after the run."""

    def record(**figures):
        benchmark.extra_info.update(figures)
        _FIGURES[request.node.name] = benchmark.extra_info

    return record


def pytest_terminal_summary(terminalreporter):
    for name, figures in _FIGURES.items():
        terminalreporter.write_line(name)
        for label, value in figures.items():
            terminalreporter.write_line(f"    {label}: {value}")
