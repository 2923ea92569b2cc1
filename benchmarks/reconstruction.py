"""Reconstruction's error and time beside PtyLab's, on full simulated fields of real cells."""

import os
import pickle
import time
from functools import cache

import numpy as np

from benchmarks.common import arguments, measured
from benchmarks.peers import ptylab, ptylab_seconds_a_field
from scope_daemon.cells import Label
from scope_daemon.optics import fourier
from scope_daemon.optics.pupil import phasor
from scope_daemon.reconstruction import reconstruct
from scope_daemon.recording import FieldNotes, Recording
from scope_daemon.rig import FULL_SENSOR
from scope_daemon.simulator.imaging import GUARD, Focus, Scene
from scope_daemon.simulator.instrument import NOMINAL_RIG, Instrument
from scope_daemon.simulator.smear import Smear, drawn_stock
from scope_daemon.simulator.specimen import Mounting
from scope_daemon.training.sets.nih import load_crops
from tests.support.fields import error

TILES = {
    "centre": (1375, 1924),
    "a third out": (1375, 2608),
    "boundary": (1375, 3100),
    "edge": (1375, 3848),
    "corner": (0, 0),
}
CASES = ((101, 1.0), (102, 0.4), (103, 2.0))
"""Seed, and a red cell's phase in radians."""
crops = cache(load_crops)


def simulated(options, seed, phase_rad):
    """The frames, and the true object on each tile."""
    if not (path := options.cache / f"real-cells-{seed}.pickle").exists():
        rng, level = np.random.default_rng(seed), 0.33
        stock = drawn_stock(rng)
        for label in (Label.healthy, Label.infected):
            stock[label] = [
                crop.sprite(rng, level)
                for crop in crops(options.data)[seed % 9 :: 9]
                if crop.label == label
            ]
        built = Instrument.built(rng, FULL_SENSOR, care=0)
        whole = built.thin_object(
            Smear(stock, seed, 5, cell_density=level), Mounting(phase_rad), 0, 0
        )
        truth = {name: tile(whole[2 * GUARD :, 2 * GUARD :], name, 2).copy() for name in TILES}
        focus = Focus(rng.choice([-1, 1]) * rng.uniform(2, 3), tuple(rng.uniform(-0.8, 0.8, 2)))
        scene = Scene(built.rig, whole, FULL_SENSOR, built.objective)
        path.write_bytes(pickle.dumps((built.frames(scene, focus, rng), truth)))
    return pickle.loads(path.read_bytes())


def tile(image, name, factor):
    top, left = TILES[name]
    return image[..., factor * top : factor * (top + 256), factor * left : factor * (left + 256)]


def peer_error(frames, name, truth):
    """PtyLab at its best: of three iteration counts, and after its phase ramp is taken out."""
    centre_um = (np.array(TILES[name][::-1]) + 128 - np.array(FULL_SENSOR[::-1]) / 2) * 0.345
    errors = []
    for iterations in (3, 10, 30):
        found = ptylab(tile(frames, name, 1), NOMINAL_RIG, centre_um, iterations)[0]
        for image in (found, np.roll(found[::-1, ::-1], 1, (0, 1))):
            peak = np.unravel_index(np.abs(np.fft.fft2(image * truth.conj())).argmax(), image.shape)
            ramp = np.add.outer(*(np.arange(512) * bins for bins in peak))
            errors.append(error(image * phasor(-2 * np.pi * (ramp % 512) / 512), truth))
    return min(errors)


def timed(frames):
    began, cpu = time.perf_counter(), time.process_time()
    result = reconstruct(frames, NOMINAL_RIG)
    return result, time.perf_counter() - began, time.process_time() - cpu


def fft_seconds(frames):
    transform, spent = fourier._transform, []

    def counted(*arguments):
        began = time.thread_time()
        result = transform(*arguments)
        spent.append(time.thread_time() - began)
        return result

    fourier._transform = counted
    reconstruct(frames, NOMINAL_RIG)
    fourier._transform = transform
    return sum(spent)


def main():
    options = arguments(__doc__, data=True)
    print(f"| Phase | Solver | {' | '.join(TILES)} | mean | CPU-s a field |")
    for seed, phase_rad in CASES:
        frames, truth = simulated(options, seed, phase_rad)
        result, _, cpu = min((timed(frames) for _ in range(2)), key=lambda run: run[2])
        rows = {
            f"ours, {result.passes} passes": (
                [error(tile(result.field, n, 2), truth[n]) for n in TILES],
                cpu,
            ),
            "PtyLab": (
                [peer_error(frames, n, truth[n]) for n in TILES],
                ptylab_seconds_a_field(frames, NOMINAL_RIG),
            ),
        }
        for name, (errors, seconds) in rows.items():
            print(
                f"| {phase_rad} rad | {name} | {' | '.join(f'{e:.2f}' for e in errors)} | "
                f"{np.mean(errors):.3f} | {seconds:.1f} |",
                flush=True,
            )
        del result
    frames, _ = simulated(options, *CASES[0])
    print(f"FFTs alone: {fft_seconds(frames):.2f} CPU-s")
    for rows, columns in ((512, 512), (1024, 1024), (2048, 2048), FULL_SENSOR):
        top, left = (3006 - rows) // 2, (4104 - columns) // 2
        _, seconds, cpu = timed(
            np.ascontiguousarray(frames[:, top : top + rows, left : left + columns])
        )
        print(
            f"{columns} x {rows}: {seconds:.2f} s, {cpu / rows / columns * 1e6:.2f} CPU-s "
            "a megapixel"
        )
    both, usable = min(timed(frames)[1] for _ in range(3)), os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(usable)})
    one = min(timed(frames)[1] for _ in range(2))
    os.sched_setaffinity(0, usable)
    print(f"One core {one:.2f} s, two {both:.2f} s: {one / both:.2f} times")
    if not (folder := options.cache / "real-cells").exists():
        Recording.create(folder, NOMINAL_RIG).write(0, frames, FieldNotes())
    command = ("reconstruct", folder / "field_000.tif", "-o", options.cache / "out.ome.tif")
    _, seconds, cpu, gigabytes = min((measured(*command) for _ in range(3)), key=lambda run: run[2])
    peer = ptylab_seconds_a_field(frames, NOMINAL_RIG)
    print(
        f"The command, files included: {seconds:.1f} s, {cpu:.1f} CPU-s, {gigabytes:.2f} GB. "
        f"PtyLab takes {peer:.0f} CPU-s: {peer / cpu:.1f} times"
    )


if __name__ == "__main__":
    main()
