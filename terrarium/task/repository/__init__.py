"""Tasks whose candidates are files of a git repository, scored by its own benchmark."""

from terrarium.task.repository.commits import check_branch, commit_candidates
from terrarium.task.repository.evaluator import RepositoryEvaluator
from terrarium.task.spec import TaskSpec

__all__ = ["check_branch", "commit_candidates", "is_repository"]


def is_repository(spec: TaskSpec) -> bool:
    return isinstance(spec.evaluator, RepositoryEvaluator)
