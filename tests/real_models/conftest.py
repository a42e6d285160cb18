def pytest_terminal_summary(terminalreporter):
    """Prints the figures that the tests record, for the table in docs/models.md."""
    reports = terminalreporter.getreports("passed") + terminalreporter.getreports("failed")
    rows = [
        report for report in reports if "real_models" in report.nodeid and report.user_properties
    ]
    if rows:
        terminalreporter.section("real models")
    for report in rows:
        figures = ", ".join(f"{name} {value}" for name, value in report.user_properties)
        terminalreporter.line(f"{report.nodeid.split('::')[-1]}: {figures}")
