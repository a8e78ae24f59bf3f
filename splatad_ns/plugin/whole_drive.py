"""Reads and surveys a whole drive once, with the flags of the `ns-train` command that each of its segments gets."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import tyro

from splatad_ns.drive.check.summary import Check
from splatad_ns.drive.log import DriveLog
from splatad_ns.plugin.datamanager import SplatADDataManager
from splatad_ns.plugin.dataparsers import concrete
from splatad_ns.plugin.experiment import SplatADTrainerConfig
from splatad_ns.plugin.methods import splatad, splatad_small
from splatad_ns.scene.recording import Recording
from splatad_ns.training.config import TrainingConfig
from splatad_ns.training.survey import Survey

METHODS = {each.config.method_name: each.config for each in (splatad, splatad_small)}


@dataclass(frozen=True, eq=False)
class WholeDrive:
    manager: SplatADDataManager
    settings: TrainingConfig

    @staticmethod
    def of(method: str, flags: Sequence[str]) -> "WholeDrive":
        """Parses the flags as `ns-train` does. Nothing is read yet."""
        options = (tyro.conf.SuppressFixed, tyro.conf.FlagConversionOff)
        config = tyro.cli(
            SplatADTrainerConfig, default=copy.deepcopy(METHODS[method]), args=flags, prog="ns-train", config=options
        )
        assert isinstance(config, SplatADTrainerConfig)
        config.follow_recipe()
        data = config.pipeline.datamanager
        data.dataparser = concrete(data.dataparser, config.data, config.sequence)
        return WholeDrive(SplatADDataManager(data), config.pipeline.model.training)

    @property
    def log(self) -> DriveLog:
        return self.manager.log

    @property
    def training(self) -> DriveLog:
        return self.manager.parts[0]

    def findings(self) -> list[str]:
        """What `splatad check` would warn of."""
        return [finding.message for finding in Check.of(self.log).findings]

    def recording(self) -> Recording:
        """Registers the trajectory and finds the movers, from the captures that train."""
        return Survey.of(self.training, self.log.span, self.settings).recording
