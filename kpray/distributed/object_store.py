"""Sending local models and plug-ins through Ray's object store, so that workers read no path of the driver's."""

from dataclasses import dataclass, replace

import ray

from kpray.files import get_cache_directory, write_atomically
from kpray.models import ModelFiles, list_model_files
from kpray.trials.execution import Job


@dataclass(frozen=True)
class ModelRef:
    """A model, and a reference to each of its files by relative path. A hub model has no references."""

    model: ModelFiles
    files: dict[str, ray.ObjectRef]

    def materialize(self) -> ModelFiles:
        """Copy the files into the calling worker's cache, and return the model with that directory."""
        if not self.files:
            return self.model
        directory = get_cache_directory() / "models" / self.model.revision
        for name, reference in self.files.items():
            if not (directory / name).exists():
                write_atomically(directory / name, ray.get(reference))
        return replace(self.model, local_directory=directory)


def put_model(model: ModelFiles) -> ModelRef:
    """Put the files of a local model in the object store. Workers download a hub model themselves."""
    if not (directory := model.local_directory):
        return ModelRef(model, {})
    return ModelRef(model, {name: ray.put((directory / name).read_bytes()) for name in list_model_files(directory)})


def make_serializable(job: Job) -> Job:
    """Replace a plug-in's settings objects with dicts.

    Unpickling the job then does not import the plug-in, so an import error on a worker fails only the plug-in's jobs.
    """
    if isinstance(job.method, str):
        return job
    specs = {result_id: replace(spec, decoding=dict(spec.decoding)) for result_id, spec in job.evaluations.items()}
    return replace(job, training=replace(job.training, options=dict(job.training.options)), evaluations=specs)
