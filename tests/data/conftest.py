import pytest

from jaxbandits.data.reading import read_sheet


@pytest.fixture
def sheet_of(tmp_path):
    def sheet_of(content):
        (tmp_path / "d.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_sheet(tmp_path / "d.csv")

    return sheet_of
