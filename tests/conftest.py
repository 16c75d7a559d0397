def pytest_addoption(parser):
    parser.addoption(
        "--regenerate",
        action="store_true",
        help="write expected facts and docs' transcripts afresh",
    )
