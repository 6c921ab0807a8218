"""`--out s3://…` against MinIO on loopback."""

import json
import os
import re
import shutil
import socket
import subprocess
from contextlib import suppress
from urllib.parse import urlencode

import pandas as pd
import pytest
from pyarrow import fs

import kpray
from kpray.storage.store import open_store
from tests.cluster.machines import wait_until
from tests.faults.study import read_records, read_scores, start_run
from tests.sweep.projects import create_project, read_files, write_sweep
from tests.sweep.records import make_record, store_results

pytestmark = pytest.mark.skipif(not shutil.which("minio"), reason="needs MinIO's server")


class MinioServer:
    def __init__(self, directory):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._directory, self.address = directory, f"127.0.0.1:{listener.getsockname()[1]}"
        self.files = fs.S3FileSystem(
            access_key="kpray",
            secret_key="not-a-secret",
            region="us-east-1",
            endpoint_override=f"http://{self.address}",
            allow_bucket_creation=True,
        )

    def start(self):
        variables = {"MINIO_ROOT_USER": "kpray", "MINIO_ROOT_PASSWORD": "not-a-secret", "MINIO_BROWSER": "off"}
        variables |= {"MINIO_UPDATE": "off", "PATH": os.environ["PATH"], "HOME": str(self._directory)}
        command = ["minio", "server", "--quiet", "--address", self.address, self._directory / "disk"]
        self._process = subprocess.Popen(command, env=variables)
        wait_until(self._create_bucket, 30)

    def stop(self):
        self._process.kill()
        self._process.wait()

    def download_bucket(self):
        """Return a directory with a copy of the bucket's current objects."""
        shutil.rmtree(copy := self._directory / "copy", ignore_errors=True)
        fs.copy_files("bucket", str(copy), source_filesystem=self.files)
        return copy

    def write_object(self, key, content):
        with self.files.open_output_stream(key) as stream:
            stream.write(content)

    def restrict_to_prefix(self, monkeypatch, prefix, actions):
        """Switch to temporary credentials that may list `prefix` and apply `actions` to its objects."""
        listing = {"Action": ["s3:ListBucket"], "Resource": ["arn:aws:s3:::bucket"]}
        listing["Condition"] = {"StringLike": {"s3:prefix": [f"{prefix}/*"]}}
        objects = {"Action": actions, "Resource": [f"arn:aws:s3:::bucket/{prefix}/*"]}
        policy = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **rule} for rule in (listing, objects)]}
        form = urlencode({"Action": "AssumeRole", "Version": "2011-06-15", "Policy": json.dumps(policy)})
        command = ["curl", "-sf", "--aws-sigv4", "aws:amz:us-east-1:sts", "--user", "kpray:not-a-secret", "-d", form]
        response = subprocess.check_output([*command, f"http://{self.address}/"], text=True)
        variables = {"AccessKeyId": "ACCESS_KEY_ID", "SecretAccessKey": "SECRET_ACCESS_KEY"}
        for tag, name in (variables | {"SessionToken": "SESSION_TOKEN"}).items():
            monkeypatch.setenv(f"AWS_{name}", re.search(f"<{tag}>(.*?)<", response)[1])

    def _create_bucket(self):
        with suppress(OSError):
            self.files.create_dir("bucket")
            return True


@pytest.fixture
def server(tmp_path, monkeypatch):
    variables = {"AWS_EC2_METADATA_DISABLED": "true", "no_proxy": "127.0.0.1", "KPRAY_CACHE": str(tmp_path / "cache")}
    variables |= {"AWS_ACCESS_KEY_ID": "kpray", "AWS_SECRET_ACCESS_KEY": "not-a-secret", "AWS_REGION": "us-east-1"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    (server := MinioServer(tmp_path)).start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{server.address}")
    yield server
    server.stop()


def test_a_sweep_outlives_the_machine_that_ran_it(server, study, undisturbed, tmp_path):
    run = start_run(study, out := "s3://bucket/a #1//été/", "--cpus-per-trial", "1")
    assert "report.html are in s3://bucket/a #1//été/sweep\n8 trained" in run.communicate(timeout=300)[0]
    objects = server.download_bucket() / "a #1" / "été"
    pd.testing.assert_frame_equal(read_scores(objects), undisturbed)
    assert (len(read_records(objects)), len(list(objects.glob("store/predictions/*.gz")))) == (8, 8)

    shutil.rmtree(tmp_path / "cache")
    assert kpray.plan(study / "sweep.yaml", out).attrs["done"] == 8
    assert kpray.table(study / "sweep.yaml", out)["n"].tolist() == [8]
    assert kpray.run(study / "sweep.yaml", out).attrs == {"trained": 0, "reused": 8, "failed": 0}


def test_a_result_is_uploaded_immediately_or_after_an_outage(server):
    with pytest.raises(kpray.InputError, match="Unsent results wait"), open_store("s3://bucket") as store:
        store.save_record(make_record("first"))
        assert [path.stem for path in read_records(server.download_bucket())] == ["first"]
        server.stop()
        store.save_record(make_record("second"))
    server.start()
    server.files.delete_file("bucket/store/records/first.json")
    with open_store("s3://bucket") as store:
        assert [record.id for record in store.read_records()] == ["second"]
    assert [path.stem for path in read_records(server.download_bucket())] == ["second"]


def finish_sweep_on_bucket(sweep_path, uri, f1=50):
    with open_store(uri) as store:
        store_results(sweep_path, store.output_directory, f1)
    return kpray.run(sweep_path, uri, limit=0)


def test_only_kprays_keys_are_downloaded_replaced_and_deleted(server, tmp_path):
    user_keys = ["video.bin", "store/orders.json", "sweep/corpus.csv", "sweep/drafts/a.tex", "other/summary.csv"]
    for key in user_keys:
        server.write_object(f"bucket/{key}", b"the user's")
    finish_sweep_on_bucket(create_project(tmp_path / "project", tables={"old": {}}), "s3://bucket")
    shutil.rmtree(tmp_path / "cache")
    finish_sweep_on_bucket(path := write_sweep(tmp_path / "project", k=3), "s3://bucket", f1=70)
    assert b"the user's" not in read_files(tmp_path / "cache").values()
    objects = server.download_bucket()
    assert all((objects / key).read_bytes() == b"the user's" for key in user_keys)
    assert read_scores(objects)[["k", "f1"]].values.tolist() == [[3, 70]] and not list(objects.glob("sweep/old.*"))
    assert json.loads((objects / "sweep" / "manifest.json").read_text())["trials"][0]["axes"]["k"] == 3

    server.write_object("bucket/sweep/summary.md", b"the user's")
    with pytest.raises(kpray.InputError, match=r"s3://bucket/sweep/summary\.md: kpray did not write"):
        kpray.table(path, "s3://bucket")
    with pytest.raises(kpray.InputError, match="holds the results of"):
        kpray.table(create_project(tmp_path / "second", k=[3, 4]), "s3://bucket")


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_permissions_for_one_prefix_suffice_and_a_denial_is_an_error(server, tmp_path, monkeypatch):
    path = create_project(tmp_path / "project")
    server.restrict_to_prefix(monkeypatch, "team", ["s3:GetObject", "s3:PutObject"])
    assert finish_sweep_on_bucket(path, "s3://bucket/team")["f1"].tolist() == [50]
    with pytest.raises(kpray.InputError, match="access is denied"):
        kpray.plan(path, "s3://bucket/other")

    server.restrict_to_prefix(monkeypatch, "team", ["s3:GetObject"])
    with pytest.raises(kpray.InputError, match="cannot be written: access is denied"):
        kpray.run(write_sweep(path.parent, k=[2, 3]), "s3://bucket/team")
    with (
        open_store("s3://bucket/team", read_only=True) as store,
        pytest.raises(kpray.InputError, match="access is denied"),
    ):
        store.save_record(make_record("unsent"))
    assert kpray.plan(path, "s3://bucket/team").attrs["done"] == 1


def test_a_sheet_cannot_go_to_a_bucket(study):
    with pytest.raises(kpray.InputError, match="must be on this machine"):
        kpray.pick(study / "train.jsonl", 2, "s3://bucket/sheet.csv")


@pytest.mark.parametrize(("out", "cause"), [("s3://absent/a", "no such bucket"), ("gs://bucket", "or s3://BUCKET")])
def test_an_invalid_output_uri_is_rejected_before_any_work(server, study, out, cause):
    with pytest.raises(kpray.InputError, match=cause):
        kpray.run(study / "sweep.yaml", out)
