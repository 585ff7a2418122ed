import pytest

from shamisa.data import find_images, read_image


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("awkward") / "picture"

    def read(content):
        path.write_bytes(content)
        assert list(find_images(path.parent)) == [path]
        return read_image(path).astype(int)

    return read
