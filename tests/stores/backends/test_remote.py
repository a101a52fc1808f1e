"""Stores behind HTTP, S3 and hf:// addresses, all served on the loopback address."""

import os
import pickle
import sys
import uuid
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from servers import HUB_REPOSITORY, serving

from probestats import analysis, stores, studies
from probestats.stores import ProbestatsError, ProbestatsWarning, StoreError
from probestats.stores.backends import remote

FORMS = pytest.mark.parametrize("name", ["s.zarr", "s.zip"])


@pytest.fixture(scope="module", autouse=True)
def isolated(tmp_path_factory):
    """No proxy, no pauses, and no credentials but a test's own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(remote, "_PAUSES", (0, 0))
        for name in [name for name in os.environ if name.startswith(("AWS_", "PROBESTATS_"))]:
            patch.delenv(name)
        for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "BOTO_CONFIG", "NETRC"):
            patch.setenv(name, str(tmp_path_factory.getbasetemp() / "absent"))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("no_proxy", "127.0.0.1")
        yield


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    rows, folder = np.arange(600), tmp_path_factory.mktemp("site")
    table = pd.DataFrame(
        {"text": [f"row {i}" for i in rows], "label": rows % 2, "group": rows // 2}
    )
    store = stores.from_arrays(np.random.default_rng(0).normal(size=(600, 8, 128)), table)
    stores.pack(stores.save(store, folder / "s.zarr"), folder / "s.zip")
    return folder, store


@pytest.fixture
def server(site):
    with serving(site[0]) as running:
        yield running


@FORMS
def test_one_layer_transfers_little_more_than_its_bytes(name, site, server):
    opened = stores.open_store(f"{server.url}/{name}")["activations"].sel(layer=5).load()
    np.testing.assert_array_equal(opened, site[1]["activations"][:, 5])
    on_disk = sum(file.stat().st_size for file in site[0].glob("s.zarr/activations/c/*/5/0"))
    assert on_disk < server.bytes_sent < 1.5 * on_disk < 1.5 * opened.nbytes


@FORMS
def test_a_chunk_costs_one_request(name, server):
    store = stores.open_store(f"{server.url}/{name}")
    server.sent.clear()
    store["activations"].sel(layer=5).load()
    assert len(server.sent) == 3


@FORMS
def test_an_analysis_command_takes_a_url(name, site, server, cli):
    command = ("pca", "--layers", "2", "--format", "csv")
    local_output = cli(*command, site[0] / "s.zarr")[1]
    assert cli(*command, f"{server.url}/{name}")[:2] == (0, local_output)


@FORMS
def test_verify_takes_a_url(name, server, cli):
    assert cli("verify", f"{server.url}/{name}")[:2] == (0, "All 29 chunks are sound.\n")


@FORMS
def test_info_takes_a_url(name, server, cli):
    assert "statement 600" in cli("info", f"{server.url}/{name}")[1]


@FORMS
def test_a_url_that_has_been_through_pathlib_opens(name, server):
    assert stores.open_store(Path(f"{server.url}/{name}")).sizes["layer"] == 8


@FORMS
def test_a_pickle_is_light_and_reads_for_itself(name, site, server):
    chosen = {"statement": slice(5, None), "layer": [1, 3]}
    for location in (f"{server.url}/{name}", site[0] / name):
        opened = stores.open_store(location).assign_coords(extra=("statement", np.arange(600)))
        sent = pickle.dumps(opened.isel(chosen)["activations"].variable)
        assert len(sent) < 5000
        np.testing.assert_array_equal(pickle.loads(sent), site[1]["activations"].isel(chosen))


@pytest.fixture(params=["s.zarr", "s.zip"])
def read_cached(request, site, server, tmp_path):
    """Read a layer through a cache, check its values, and return the bytes that were sent."""

    def read():
        server.sent.clear()
        opened = stores.open_store(f"{server.url}/{request.param}", cache=tmp_path)
        np.testing.assert_array_equal(opened["activations"][:, 2], site[1]["activations"][:, 2])
        return server.bytes_sent

    return read


def test_a_cache_spares_the_second_download(read_cached):
    first = read_cached()
    assert read_cached() < first / 20


def test_a_wrong_copy_in_the_cache_is_fetched_again_once(read_cached, tmp_path):
    first = read_cached()
    copies = sorted(tmp_path.iterdir(), key=lambda file: file.stat().st_size)
    copies[-1].write_bytes(copies[-2].read_bytes())
    assert first / 4 < read_cached() < first / 2
    assert read_cached() < first / 20


def test_the_cache_option_serves_every_command_but_verify(server, tmp_path, cli):
    url = f"{server.url}/s.zarr"
    assert cli("--cache", tmp_path, "pca", url, "--layers", "0")[0] == 0
    server.fault = lambda path: 404 if "activations/c/0/0" in path else None
    assert cli("--cache", tmp_path, "pca", url, "--layers", "0")[0] == 0
    assert cli("pca", url, "--layers", "0")[0] == 2
    assert "layer 0, statements 0-255" in cli("--cache", tmp_path, "verify", url)[1]


def test_a_cache_that_cannot_be_written_only_warns(site, server):
    with pytest.warns(ProbestatsWarning, match="cannot be written"):
        assert (
            stores.open_store(f"{server.url}/s.zarr", cache=site[0] / "s.zip").sizes["layer"] == 8
        )


@FORMS
def test_a_store_replaced_on_the_server_is_never_mixed_with_the_old(name, small_store, tmp_path):
    write = stores.pack if name.endswith("zip") else stores.save
    write(small_store, tmp_path / name)
    with serving(tmp_path) as server:
        url, cache = f"{server.url}/{name}", tmp_path / "cache"
        old = stores.open_store(url)
        stores.open_store(url, cache=cache).load()
        new = write(
            small_store.isel(statement=slice(None, None, -1)), tmp_path / name, overwrite=True
        )
        with pytest.raises(StoreError, match="replaced"):
            old.load()
        xr.testing.assert_identical(stores.open_store(url, cache=cache), new)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (404, "is missing"),
        (500, "HTTP 500"),
        (403, "credentials"),
        ("drop", "fetched"),
        ("cut", "fetched"),
        (200, "damaged"),
    ],
)
@pytest.mark.parametrize("chunk", ["activations/c/1/0/0", "label/c/0"])
def test_a_failing_server_is_an_error_that_names_the_chunk(chunk, fault, message, server):
    server.fault = lambda path: fault if path.endswith(chunk) else None
    with pytest.raises(StoreError, match=f"{chunk} .*{message}"):
        stores.open_store(f"{server.url}/s.zarr")["activations"][:, 0].load()


@FORMS
@pytest.mark.parametrize("fault", [500, "drop", "cut"])
def test_a_passing_failure_is_retried(fault, name, site, server):
    opened, faults = stores.open_store(f"{server.url}/{name}"), iter([fault, fault])
    server.fault = lambda _: next(faults, None)
    np.testing.assert_array_equal(opened["activations"][0, 0], site[1]["activations"][0, 0])
    assert next(faults, None) is None


@pytest.mark.parametrize(("status", "requests"), [(500, 3), (429, 3), (408, 3), (403, 1), (404, 1)])
def test_only_a_failure_that_may_pass_is_retried(status, requests, server):
    server.fault = lambda _: status
    with pytest.raises(StoreError):
        stores.open_store(f"{server.url}/s.zarr")
    assert len(server.sent) == requests


def test_ctrl_c_is_not_retried(server, monkeypatch):
    attempts = []

    def interrupted(*_):
        attempts.append(1)
        raise KeyboardInterrupt

    monkeypatch.setattr(remote._Http, "read", interrupted)
    with pytest.raises(KeyboardInterrupt):
        stores.open_store(f"{server.url}/s.zarr")
    assert len(attempts) == 1


def test_a_download_stops_soon_after_its_limit(tmp_path):
    (tmp_path / "long").write_bytes(bytes(20_000_000))
    with serving(tmp_path) as server:
        assert 1000 < len(remote.RemoteFolder(server.url, {}).read("long", 1000)) < 6_000_000


def signed(server, name):
    return server.url.replace("//", "//me:secret@") + f"/{name}?signature=secret"


def test_every_request_keeps_the_signature(server):
    assert stores.verify(signed(server, "s.zarr"))
    assert {path.partition("?")[2] for path, _ in server.sent} == {"signature=secret"}


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("absent.zarr", {}, "no store at"),
        ("absent.zip", {}, "no store at"),
        ("s.zip", {"ranges": False}, "does not send parts"),
        ("s.zip", {"fault": lambda _: 500}, "HTTP 500"),
    ],
)
def test_a_mistake_is_named_without_the_secrets_in_a_url(name, settings, message, server):
    vars(server).update(settings)
    with pytest.raises(StoreError, match=message) as error:
        stores.open_store(signed(server, name))
    assert "secret" not in str(error.value)


def test_a_missing_package_names_the_extra_and_no_secret(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "aiohttp", None)
    with pytest.raises(StoreError, match=r"\[remote\]") as error:
        stores.open_store(signed(server, "s.zarr"))
    assert "secret" not in str(error.value)


def test_a_store_is_not_written_to_a_url(site, server):
    with pytest.raises(ProbestatsError, match="written here and then uploaded"):
        stores.save(site[1], f"{server.url}/new.zarr")


def test_an_unknown_scheme_is_refused(server):
    with pytest.raises(StoreError, match="not supported"):
        stores.open_store(server.url.replace("http", "ftp") + "/s.zarr")


@pytest.fixture(scope="module")
def probe(site):
    folder, store = site
    result = analysis.probe(store, layers=[0, 1], n_resamples=50)
    stores.pack(stores.save(result, folder / "r.zarr"), folder / "r.zip")
    return result


@pytest.fixture(params=["r.zarr", "r.zip"])
def probe_url(request, probe, server):
    return f"{server.url}/{request.param}"


def test_a_result_opens_remotely(probe, probe_url):
    xr.testing.assert_identical(stores.open_store(probe_url), probe)


def test_directions_load_remotely(probe, probe_url):
    np.testing.assert_array_equal(
        stores.load_directions(probe_url)["direction"], probe["direction"]
    )


def test_remote_probes_are_compared(probe_url, cli):
    assert cli("compare", probe_url, probe_url)[0] == 0


def test_a_remote_probe_is_applied(probe_url, site, cli):
    status, _, err = cli("apply-probe", probe_url, site[0] / "s.zarr")
    assert status == 0, err


@FORMS
def test_the_hub_is_asked_for_chunks_and_not_about_each(name, site, server, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    server.token = "dummy"
    options = {"endpoint": server.url, "token": "dummy"}
    opened = stores.open_store(f"hf://{HUB_REPOSITORY}/{name}", storage_options=options)
    xr.testing.assert_identical(opened, site[1])
    assert sum(path.startswith("/api/") for path, _ in server.sent) <= 3


@pytest.fixture(scope="module")
def bucket(isolated, site):
    """A bucket with a private folder and a public zip."""
    moto = pytest.importorskip("moto.server")
    import s3fs

    server = moto.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        no_keys = {"endpoint_url": "http://{}:{}".format(*server.get_host_and_port())}
        keys = {**no_keys, "key": "dummy", "secret": "dummy"}
        url = f"s3://{uuid.uuid4().hex}"
        s3 = s3fs.S3FileSystem(**keys)
        s3.mkdir(url)
        s3.put(str(site[0] / "s.zarr"), f"{url}/s.zarr", recursive=True)
        s3.put(str(site[0] / "s.zip"), f"{url}/s.zip", ACL="public-read")
        yield SimpleNamespace(url=url, keys=keys, no_keys=no_keys, s3=s3)
    finally:
        server.stop()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
class TestS3:
    @FORMS
    def test_a_store_and_its_pickle_read_with_keys(self, name, bucket, site):
        opened = stores.open_store(f"{bucket.url}/{name}", storage_options=bucket.keys)
        xr.testing.assert_identical(pickle.loads(pickle.dumps(opened)), site[1])

    def test_a_public_store_and_its_pickle_need_no_keys(self, bucket, site):
        opened = stores.open_store(f"{bucket.url}/s.zip", storage_options=bucket.no_keys)
        xr.testing.assert_identical(pickle.loads(pickle.dumps(opened)), site[1])

    def test_a_private_store_asks_for_credentials(self, bucket):
        with pytest.raises(StoreError, match="credentials"):
            stores.open_store(f"{bucket.url}/s.zarr", storage_options=bucket.no_keys)

    def test_a_missing_chunk_is_named(self, bucket, request):
        chunk = f"{bucket.url}/s.zarr/activations/c/2/7/0"
        content = bucket.s3.cat_file(chunk)
        request.addfinalizer(lambda: bucket.s3.pipe_file(chunk, content))
        bucket.s3.rm(chunk)
        assert stores.verify(f"{bucket.url}/s.zarr", storage_options=bucket.keys).damage == (
            "layer 7, statements 512-599: the chunk activations/c/2/7/0 is missing",
        )


@pytest.mark.parametrize(
    "headers", [{"Retry-After": "40"}, {"RateLimit": '"resolvers";r=0;t=40'}], ids=str
)
def test_a_rate_limit_is_waited_out(headers, server, monkeypatch):
    pauses, faults = [], iter([429])
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=pauses.append))
    server.fault, server.fault_headers = lambda _: next(faults, None), headers
    with pytest.warns(ProbestatsWarning, match="limits its requests"):
        stores.open_store(f"{server.url}/s.zarr")
    assert pauses == [40]


def test_a_wait_of_hours_is_reported_and_not_begun(server):
    server.fault, server.fault_headers = lambda _: 429, {"Retry-After": "7200"}
    with pytest.raises(StoreError, match="limits its requests"):
        stores.open_store(f"{server.url}/s.zarr")
    assert len(server.sent) == 1


def test_analyze_fetches_each_chunk_once(server, tmp_path, monkeypatch):
    monkeypatch.setattr("probestats.studies.suite.analyze.write_folder", lambda *_: None)
    with warnings.catch_warnings(action="ignore"):
        studies.analyze(f"{server.url}/s.zarr", tmp_path, layers=0, n_resamples=0, progress=False)
    paths = [path for path, _ in server.sent if "/activations/" in path]
    assert len(paths) == len(set(paths)) == 3


@FORMS
def test_a_signature_is_sent_unchanged(name, server):
    signature = "?Credential=a%2Fb%3Ac%7E&Signature=d%2Be%3D"
    stores.open_store(f"{server.url}/{name}{signature}")
    assert all(path.endswith(signature) for path, _ in server.sent)


@FORMS
def test_a_private_repository_asks_for_a_login(name, server, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    server.token, options = "dummy", {"endpoint": server.url, "token": False}
    with pytest.raises(StoreError, match=r"private or gated.*Log in"):
        stores.open_store(f"hf://{HUB_REPOSITORY}/{name}", storage_options=options)


def test_a_token_works_beside_a_netrc_file(site, server, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password dummy")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    server.token, options = "dummy", {"headers": {"Authorization": "Bearer dummy"}}
    xr.testing.assert_identical(
        stores.open_store(f"{server.url}/s.zarr", storage_options=options), site[1]
    )
