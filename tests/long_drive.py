"""A drive in segments, trained in this process as `splatad batch` has `ns-train` do it."""

from splatad_ns.drive.segments import cut, within
from splatad_ns.drive.selection import split
from splatad_ns.scene.file import SCENE_FILE, save_scene
from splatad_ns.simulation.segments.joining import join
from splatad_ns.training.presets import preset
from splatad_ns.training.survey import Survey
from splatad_ns.training.training import Training, seed_surveyed


def train_in_segments(log, folder, length, steps, gaussians):
    small, training = preset("small"), split(log)[0]
    config = small.training
    config.densification.max_gaussians = gaussians
    whole, files = Survey.of(training, log.span, config).recording, []
    for number, span in enumerate(cut(log.ego, log.span, length, 0.3)):
        part = within(training, span)
        survey = Survey.within(whole, part, within(log, span).span, config)
        run = Training(seed_surveyed(survey, small.scene), part, config, steps, survey=survey)
        for step in range(steps):
            run.step(step)
        files.append(folder / f"{number}.safetensors")
        save_scene(run.scene, files[-1])
    join(whole, files, folder).save(folder / SCENE_FILE)
    return files
