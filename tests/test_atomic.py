import os
import stat
import threading

import pytest

from unbend import InputError
from unbend.atomic import locked, replacing

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the permissions are POSIX's")


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664])
def test_a_draft_is_never_more_readable_than_its_target(saved, mode):
    (path := saved("old")).chmod(mode)
    with replacing(path) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == 0o600
        file.write(b"new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", mode)


def test_a_new_file_has_the_usual_permissions(saved, tmp_path):
    with replacing(tmp_path / "new"):
        pass
    assert (tmp_path / "new").stat().st_mode == saved("plain").stat().st_mode


def test_a_file_keeps_its_group_or_else_is_closed_to_the_new_one(saved, monkeypatch):
    (path := saved("old")).chmod(0o640)
    try:
        os.chown(path, -1, other := path.stat().st_gid + 1)
    except OSError:
        pytest.skip("this user cannot give a file to another group")
    with replacing(path):
        pass
    assert (path.stat().st_gid, stat.S_IMODE(path.stat().st_mode)) == (other, 0o640)

    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "chown", refuse)
    with replacing(path):
        pass
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_read_only_file_is_not_replaced(saved):
    (path := saved("old")).chmod(0o444)
    with pytest.raises(InputError, match="it is read-only"), replacing(path):
        pass
    assert path.read_text() == "old"


def test_writers_take_turns_and_leave_no_lock(saved):
    path = saved("0")

    def count():
        for _ in range(10):
            with locked(path), replacing(path) as file:
                file.write(b"%d" % (int(path.read_text()) + 1))

    threads = [threading.Thread(target=count) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (path.read_text(), list(path.parent.iterdir())) == ("40", [path])
