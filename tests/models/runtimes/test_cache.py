import os
import pwd
import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from depthgate.models.runtimes.cache import EngineCache, default_folder, engine_key, read_engine

A, B, C = map(engine_key, "abc")


def test_an_engine_comes_back_only_under_its_own_key(tmp_path):
    cache = EngineCache(tmp_path / "new" / "folder")
    cache.write(A, b"engine")
    assert (read_engine(cache.find(A)), cache.find(B)) == (b"engine", None)
    (cache.folder / f"{A}.engine").rename(cache.folder / f"{B}.engine")
    with pytest.raises(ValueError, match="built for something else"):
        cache.find(B)


def test_every_cut_and_every_changed_byte_is_noticed(tmp_path):
    cache, path = EngineCache(tmp_path), tmp_path / f"{A}.engine"
    cache.write(A, b"engine")
    whole = path.read_bytes()
    for place in range(len(whole)):
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match="damaged"):
                cache.find(A)


def test_the_least_recently_used_engine_goes_and_the_users_files_stay(tmp_path):
    cache = EngineCache(tmp_path, limit_bytes=2500)
    for key in (A, B):
        cache.write(key, bytes(1000))
    for name in ("mine.engine", "mine.draft", f"{C}.draft"):
        (tmp_path / name).write_bytes(bytes(5000))
    for age, path in enumerate(tmp_path.iterdir()):
        os.utime(path, (age, age))
    cache.find(A)
    cache.write(C, bytes(1000))
    assert {path.name for path in tmp_path.iterdir()} == {f"{A}.engine", f"{C}.engine", "mine.engine", "mine.draft"}


def test_a_write_that_fails_halfway_leaves_the_old_engine_and_no_litter(tmp_path):
    cache = EngineCache(tmp_path)
    cache.write(A, b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20 << 20, limits[1]))
    try:
        cache.write(A, bytes(21 << 20))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert read_engine(cache.find(A)) == b"old"
    assert len(list(tmp_path.iterdir())) == 1


def test_stations_that_share_a_cache_never_read_half_an_engine(tmp_path):
    def write_then_read(number):
        EngineCache(tmp_path).write(A, bytes([number]) * 200_000)
        return len(read_engine(EngineCache(tmp_path).find(A)))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_then_read, range(40))) == {200_000}


def test_the_folder_follows_the_environment_and_may_be_missing(monkeypatch, caplog):
    places = {"DEPTHGATE_CACHE": "/a", "XDG_CACHE_HOME": "/b", "HOME": "/c"}
    for name, value in places.items():
        monkeypatch.setenv(name, value)
    for name, folder in zip(places, ("/a", "/b/depthgate", "/c/.cache/depthgate"), strict=True):
        assert default_folder() == Path(folder)
        monkeypatch.delenv(name)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    cache = EngineCache.at(None)
    cache.write(A, b"engine")
    assert cache.find(A) is None
    assert "DEPTHGATE_CACHE" in caplog.text
