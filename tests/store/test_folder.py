import errno
import importlib
import json
import sys

import numpy as np
import pytest
import xarray as xr

import jaxbandits as jb
from jaxbandits.engine import execute, plan
from jaxbandits.store import dataset
from jaxbandits.store.folder import Folder
from tests.helpers import final, simulate
from tests.own import Always, Greedy


class Helped(Always):
    def select(self, state, arms, available, key):
        return importlib.import_module("helper").arm(), state, jb.Info()


GREEDY = {"name": Greedy, "epsilon": [0, 0.5]}


@pytest.fixture(autouse=True)
def computed(monkeypatch):
    """The trials of each chunk that is computed. A chunk holds two trials of two settings."""
    trials, compute = [], execute.compute
    monkeypatch.setattr(
        execute, "compute", lambda one, *rest: trials.append(one.trials) or compute(one, *rest)
    )
    monkeypatch.setattr(plan, "LAYOUT", plan.Layout(2**20, 2**27, runs=4, narrowing=1))
    return trials


@pytest.fixture
def run(tmp_path):
    def run(environment=None, policies=GREEDY, **options):
        options = {"horizon": 20, "trials": 6, "out": tmp_path / "out", "workers": 1} | options
        return simulate(environment or {}, policies, **options)

    return run


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("[!.]*") if file.is_file()}


def test_a_finished_run_is_not_computed_again(run, computed):
    first = run()
    assert len(computed) == 3
    xr.testing.assert_identical(run().data, first.data)
    assert len(computed) == 3
    xr.testing.assert_equal(run(out=None).data, first.data)


def test_more_trials_and_policies_compute_only_what_is_new(run, computed):
    old = run().data
    computed.clear()
    new = run(policies=[Always, GREEDY | {"label": "renamed"}], trials=8).data
    assert [list(trials) for trials in computed] == [[0, 1, 2], [6, 7], [6, 7], [3, 4, 5]]
    assert (new.regret.values[1:, :6] == old.regret.values).all()
    assert new.label.values.tolist() == ["Always", "renamed", "renamed"]


def test_a_folder_keeps_the_layout_that_it_was_begun_with(run, computed, monkeypatch):
    run()
    monkeypatch.setattr(plan, "LAYOUT", plan.Layout(2**30, 2**30, runs=2**18, narrowing=1))
    run()
    assert len(computed) == 3


@pytest.mark.parametrize("damage", ["truncate", "flip", "empty", "swap"])
def test_a_damaged_part_is_computed_again(run, computed, tmp_path, damage):
    whole = run().data
    part, other, _ = sorted(tmp_path.glob("out/parts/*.npz"))
    raw = bytearray(part.read_bytes())
    raw[raw.index(np.load(part)["regret"].tobytes()) + 9] ^= 1
    damaged = {"truncate": raw[:-40], "flip": raw, "empty": b"", "swap": other.read_bytes()}
    part.write_bytes(damaged[damage])
    xr.testing.assert_equal(run().data, whole)
    assert len(computed) == 4


def test_a_full_disk_loses_no_finished_part(run, computed, tmp_path, monkeypatch):
    def savez(file, save=np.savez, **arrays):
        if list(tmp_path.glob("out/parts/[!.]*")):
            file.write_bytes(b"PK")
            raise OSError(errno.ENOSPC, "No space left on device")
        save(file, **arrays)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(np, "savez", savez)
        run()
    (part,) = (tmp_path / "out/parts").iterdir()
    written = part.stat().st_mtime_ns
    xr.testing.assert_equal(run().data, run(out=None).data)
    assert part.stat().st_mtime_ns == written


def test_a_failure_while_gathering_leaves_the_old_results(run, tmp_path, monkeypatch):
    old = run().data

    def fail(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(dataset, "_settings", fail)
    with pytest.raises(OSError, match="No space"):
        run(trials=8)
    xr.testing.assert_identical(jb.load(tmp_path / "out").data, old)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed was 0, and is now 1"),
        ({"horizon": 21}, "horizon was 20, and is now 21"),
        ({"trials": 5}, "may only be raised"),
        ({"record": ["action"]}, "record was"),
        ({"environment": {"noise": 2}}, "environment.noise was not set, and is now 2"),
        ({"policies": GREEDY | {"epsilon": [0, 0.5, 1]}}, "policy 1: epsilon was"),
    ],
)
def test_another_change_is_refused_with_what_differs(run, tmp_path, change, message):
    run()
    before = contents(tmp_path)
    with pytest.raises(jb.InputError, match=message):
        run(**change)
    assert contents(tmp_path) == before


def test_replace_discards_results_but_never_other_files(run, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/thesis.tex").write_text("mine")
    with pytest.raises(jb.InputError, match=r"other files \(thesis\.tex\)"):
        run()
    run(replace=True)
    assert run(trials=2, replace=True).data.sizes["trial"] == 2
    assert len(list(tmp_path.glob("out/parts/*"))) == 1
    assert (tmp_path / "out/thesis.tex").read_text() == "mine"


def test_an_edited_input_file_is_a_change(run, tmp_path):
    arms = tmp_path / "arms.csv"
    arms.write_text("1,0\n0,1\n")
    run({"arms": {"kind": "file", "path": arms}})
    arms.write_text("1,0\n0,-1\n")
    with pytest.raises(jb.InputError, match=r"arms\.path: the data was edited"):
        run({"arms": {"kind": "file", "path": arms}})


def test_a_part_is_computed_again_only_if_its_policy_does_something_else(
    run, computed, tmp_path, monkeypatch
):
    def regrets(helper):
        (tmp_path / "helper.py").write_text(helper)
        sys.modules.pop("helper", None)
        importlib.invalidate_caches()
        computed.clear()
        return final(run(policies=[Helped, GREEDY], trials=2)).tolist(), len(computed)

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    first, chunks = regrets("def arm(): return 0")
    assert chunks == 2
    assert regrets("# a comment\ndef arm():\n    renamed = 0\n    return renamed") == (first, 0)
    edited, chunks = regrets("def arm(): return 1")
    assert (chunks, edited[1:]) == (1, first[1:])
    assert edited[0] != first[0]


def test_policies_that_differ_only_in_a_closure_do_not_share_a_part(run):
    class Choosing(Always):
        rule: object = jb.static(default=None)

        def select(self, state, arms, available, key):
            return self.rule(), state, jb.Info()

    policies = [{"name": Choosing(rule=lambda arm=arm: arm), "label": str(arm)} for arm in (0, 1)]
    expected = run(policies={"name": Always, "arm": [0, 1]}, out=None)
    assert (final(run(policies=policies)) == final(expected)).all()


def test_a_folder_that_describes_a_class_by_its_source_carries_on(run, tmp_path):
    first = run().data
    manifest = json.loads((tmp_path / "out/experiment.json").read_text())
    manifest["experiment"]["policy"][0]["name"]["source"] = "0123456789abcdef"
    manifest["layout"]["padding_percent"] = 25
    (tmp_path / "out/experiment.json").write_text(json.dumps(manifest))
    xr.testing.assert_equal(run().data, first)


def test_a_named_back_end_takes_only_its_own_parts_and_auto_takes_either(run, computed):
    def ran(**options):
        computed.clear()
        return run(**options).summary().backend[0], len(computed)

    assert ran(trials=2, backend="xla") == ("xla", 1)
    assert ran(trials=4) == ("kernel, xla", 1)
    assert ran(trials=4, backend="kernel") == ("kernel", 1)


def test_a_second_run_in_the_folder_is_turned_away(run, tmp_path):
    with (
        Folder(tmp_path / "out").exclusive(None, False),
        pytest.raises(jb.InputError, match="another run"),
    ):
        run()
    assert run().data.sizes["trial"] == 6
