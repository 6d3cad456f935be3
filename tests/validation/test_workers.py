"""Threads and a real Dask cluster on loopback give the same numbers as one job."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, WorkerPlugin
from sklearn.linear_model import Ridge

import selreport as sr
from selreport.validation import workers

MODELS = {
    "line": "y ~ a + b",
    "curve": "y ~ ns(a, 3) + b",
    "search": sr.Search("y ~ a + b + c"),
    "lasso": sr.Lasso("y ~ a + b + c"),
}
OPTIONS = {"repeats": 1, "folds": 5, "subsamples": 20}
KINDS = [
    (["Surv(months, died) ~ a + strata(event)"], {}),
    (["grade ~ a + b"], {"family": "ordinal"}),
    ([sr.Model("count ~ a | b", family="zip"), sr.Model("count ~ a", family="zinb")], {}),
    (["I(count * months) ~ a"], {"family": "tweedie", "power": 1.5}),
    (["event ~ a + (1 | site)"], {}),
    (["y ~ gappy + b"], {"impute": True}),
    (["event ~ woe(a) + bin(b)"], {}),
    ([sr.Refine("y ~ a + b", max_changes=1), sr.Estimator(Ridge(), "y ~ a + b")], {}),
]


def numbers(defense):
    return defense.record.model_dump(exclude={"provenance"})


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.normal(size=(150, 4)), columns=list("abcy")).eval("y = y + a - b")


@pytest.fixture(scope="module")
def alone(data):
    return sr.defend(data, MODELS, jobs=1, **OPTIONS)


def check_other_kinds(data, address):
    rng, rows = np.random.default_rng(1), len(data)
    data = data.assign(
        months=rng.exponential(np.exp(-data.a)),
        died=rng.random(rows) < 0.7,
        event=data.y > 0,
        grade=np.digitize(data.y, [-1, 1]),
        count=rng.negative_binomial(3, 0.4, rows) * (rng.random(rows) < 0.7),
        site=np.arange(rows) % 15,
        gappy=data.a.mask(rng.random(rows) < 0.2),
    )
    for models, options in KINDS:
        here, there = (
            sr.compare(data, models, folds=3, repeats=1, scheduler=one, **options) for one in (None, address)
        )
        pd.testing.assert_frame_equal(here.evidence, there.evidence, check_exact=True)
        pd.testing.assert_frame_equal(here.predictions, there.predictions, check_exact=True)
    here, there = (
        numbers(sr.defend(data, ["grade ~ a + b"], family="multinomial", scheduler=one, **OPTIONS))
        for one in (None, address)
    )
    assert here == there


def test_threads_change_no_digit(data, alone, monkeypatch):
    monkeypatch.setattr(workers, "_WORTH_THREADS", 0)
    assert numbers(sr.defend(data, MODELS, jobs=2, **OPTIONS)) == numbers(alone)


def test_ctrl_c_stops_the_threads_too(monkeypatch):
    started, stopped = threading.Barrier(2), threading.Semaphore(0)

    def endless(shared, name):
        try:
            if started.wait(10):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            for _ in range(3000):
                time.sleep(0.01)
        except SystemExit:
            stopped.release()
            raise

    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    with pytest.raises(KeyboardInterrupt):
        workers.Workers(2).run("", None, [workers.Task(endless, name, (), 50_000) for name in "ab"])
    assert stopped.acquire(timeout=10) and stopped.acquire(timeout=10)


def test_work_cut_into_pieces_is_put_together_again(data, monkeypatch):
    whole = sr.compare(data, MODELS, repeats=3, folds=4)
    monkeypatch.setattr(workers, "_TASK_SIZE", 4)
    cut = sr.compare(data, MODELS, repeats=3, folds=4)
    pd.testing.assert_frame_equal(cut.evidence, whole.evidence, rtol=1e-7)
    pd.testing.assert_frame_equal(cut.predictions, whole.predictions, rtol=1e-7)


def test_a_cluster_gives_the_same_record_and_outlives_a_worker(data, alone):
    class Watch(WorkerPlugin):
        """Notes what is sent to a worker, and kills it at the start of a task once it is doomed."""

        def setup(self, worker):
            self.worker, worker.doomed, worker.parcels, worker.ran = worker, False, set(), 0

        def transition(self, key, start, finish, **_):
            if "Parcel" in str(key):
                self.worker.parcels.add(key)
            if finish == "executing":
                self.worker.ran += 1
                if self.worker.doomed:
                    os.kill(os.getpid(), signal.SIGKILL)

    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "silence_logs": 50,
    }
    with LocalCluster(**settings) as cluster, Client(cluster, set_as_default=False) as client:
        client.register_plugin(Watch())
        client.amm.stop()  # Dask prunes spare copies by the clock; below it does so at the worst moment
        assert numbers(sr.defend(data, MODELS, scheduler=cluster.scheduler_address, **OPTIONS)) == numbers(
            alone
        )
        seen = client.run(lambda dask_worker: (dask_worker.parcels, dask_worker.ran))
        assert len(set.union(*(parcels for parcels, _ in seen.values()))) == 1
        assert all(ran for _, ran in seen.values())
        check_other_kinds(data, cluster.scheduler_address)

        def doom_the_last_holder(*arguments, **options):
            del client.scatter
            sent = client.scatter(*arguments, **options)
            while len(holders := client.who_has([sent])[sent.key]) > 1:
                client.amm.run_once()
            victims.extend(holders)
            client.run(lambda dask_worker: setattr(dask_worker, "doomed", True), workers=victims)
            return sent

        victims = []
        client.scatter = doom_the_last_holder
        with client.as_current():
            pd.testing.assert_frame_equal(
                sr.compare(data, MODELS, **OPTIONS).evidence, alone.evidence, check_exact=True
            )
        assert victims[0] not in client.nthreads()


def test_an_unreachable_scheduler_is_one_clear_error(data, monkeypatch):
    monkeypatch.setattr("selreport.validation.cluster._CONNECT_SECONDS", 0.5)
    with socket.socket() as ours:  # bound but not listening, so that nothing else can answer
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(sr.SelreportError, match="No Dask scheduler answers"):
            sr.compare(data, MODELS, scheduler=f"tcp://127.0.0.1:{ours.getsockname()[1]}")


def test_long_work_shows_progress_on_a_terminal_and_ctrl_c_leaves_nothing(line, tmp_path):
    line(20_000).assign(y=lambda d: d.y > 0).to_csv(tmp_path / "rows.csv", index=False)
    models = [f"--model=y ~ ns(a, {df}) * ns(b, 3)" for df in range(2, 9)]
    terminal, end = os.openpty()
    command = [sys.executable, "-m", "selreport", "defend", "rows.csv", *models, "--repeats=100"]
    command.append("--no-history")  # whose writer would renew the signal's handler, and hide a library's own
    with subprocess.Popen(command, cwd=tmp_path, stderr=end, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(end)
        shown = b""
        while b"Cross-validating" not in shown:
            shown += os.read(terminal, 4096)
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        with pytest.raises(OSError, match="Input/output"):  # the terminal closes with the process
            while True:
                shown += os.read(terminal, 4096)
    assert process.returncode == -signal.SIGINT  # which a shell reports as 130
    assert b"Traceback" not in shown
    assert [path.name for path in tmp_path.iterdir()] == ["rows.csv"]
