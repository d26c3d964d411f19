"""Planning works in a process that can import neither pyopencl nor the C extension."""

import json
import subprocess
import sys

import numpy as np
import pytest

BLOCKED = ("pyopencl", "vp9gpu._native._bitstream")
FRAMES, CUT, KBPS = 90, 40, 300


def planned_frames(**settings):
    """Each frame's type, quantiser index and size, where sizes fall with the quantiser's step."""
    from vp9gpu import Config
    from vp9gpu._control.live_planner import LivePlanner
    from vp9gpu._control.plan import Difficulty
    from vp9gpu._control.presets import preset_for
    from vp9gpu._vp9.geometry import Geometry
    from vp9gpu._vp9.records import const, record_dtype

    config = Config(width=320, height=192, bitrate_kbps=KBPS, rate_control="cbr", **settings)
    samples = Geometry(config.width, config.height).superblock_samples()
    planner, frames = LivePlanner(preset_for(config), config, samples), []
    for index in range(FRAMES):
        sums = np.zeros(len(samples), record_dtype("ProposalSums"))
        sums["intra"], sums["moved"] = 8 * samples, (30 if index == CUT else 2) * samples
        sums["best"] = np.minimum(sums["intra"], sums["moved"])
        totals = {name: int(sums[name].sum()) for name in sums.dtype.names}
        difficulty = Difficulty(sums.tobytes(), **totals)
        planner.apply_feedback(index)
        draft = planner.begin(index, 1 / 30, False, difficulty)
        while True:
            plan = planner.plan(draft)
            bits = int(
                4
                * (difficulty.intra if plan.spec.is_key else difficulty.best)
                / plan.quantizers[0].step
            )
            if not draft.needs_measuring or planner.accepts(draft, bits):
                break
        planner.commit(draft)
        planner.feedback.note_estimate(index, bits)
        planner.feedback.note_size(index, bits, plan.header, None, [1] * const.REF_KINDS)
        frames.append([plan.spec.is_key, plan.header.qindex, bits])
    return frames


def test_frames_are_planned_as_in_any_other_process():
    result = subprocess.run([sys.executable, __file__], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    frames = json.loads(result.stdout)
    assert frames == planned_frames()
    assert [index for index, (is_key, _, _) in enumerate(frames) if is_key] == [0, CUT]
    assert sum(bits for _, _, bits in frames) == pytest.approx(1000 * KBPS * FRAMES / 30, rel=0.15)


def test_what_min_q_keeps_the_anchors_from_spending_goes_to_the_other_frames():
    frames = planned_frames(min_q=11)
    qindices = [qindex for _, qindex, _ in frames[-12:]]
    assert min(qindices) == 44 < max(qindices), "only the anchors are held at min_q"
    assert sum(bits for _, _, bits in frames) == pytest.approx(1000 * KBPS * FRAMES / 30, rel=0.025)


if __name__ == "__main__":
    sys.modules.update(dict.fromkeys(BLOCKED))  # which makes importing them fail
    for needy, missing in zip(("_opencl.runtime", "_native.writer"), BLOCKED, strict=True):
        with pytest.raises(ModuleNotFoundError, match=missing):
            __import__(f"vp9gpu.{needy}")
    print(json.dumps(planned_frames()))
