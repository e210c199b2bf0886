"""The base of the models that users save, load and share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import HfApi
from torch import Tensor, nn


class Pretrained(nn.Module, ABC):
    """A model over a base model that is known by name, and whose weights therefore need not be stored."""

    @abstractmethod
    def stored_weights(self) -> dict[str, Tensor]:
        """Return all the weights but the base model's."""

    @abstractmethod
    def save_pretrained(self, folder: str | Path, *, half: bool = False) -> None:
        """Save to `folder`, in place of any model there. `half` rounds the weights to 16 bits, for half the size."""

    def push_to_hub(
        self,
        repo_id: str,
        *,
        token: str | None = None,
        private: bool | None = None,
        commit_message: str = "Add a tdvae_stories model",
        exist_ok: bool = False,
        replace_model_card: bool = False,
    ) -> str:
        """Upload the model to the Hugging Face Hub, and return the commit's address.

        Args:
            repo_id: Such as `someone/planner`.
            token: By default, that of `hf auth login`.
            private: Whether a new repository is private.
            commit_message: The commit's title.
            exist_ok: Allow a repository that exists already. Its model is replaced, and stays in its history.
            replace_model_card: Replace that repository's README.md too.
        """
        api = HfApi(token=token)
        with TemporaryDirectory() as folder:
            self.save_pretrained(folder)
            repo_id = api.create_repo(repo_id, private=private, exist_ok=exist_ok).repo_id
            keeps_card = not replace_model_card and api.file_exists(repo_id, "README.md")
            return api.upload_folder(
                repo_id=repo_id,
                folder_path=folder,
                commit_message=commit_message,
                ignore_patterns=[".lock", "README.md"] if keeps_card else [".lock"],
                delete_patterns=["weights-*.safetensors", "tokenizer-*.json"],
            ).commit_url

    def load_stored_weights(self, weights: Mapping[str, Tensor]) -> None:
        """Load what `stored_weights` gave. Anything missing, unexpected or misshapen is an error."""
        expected = self.stored_weights()
        faults = {
            "missing": expected.keys() - weights.keys(),
            "unexpected": weights.keys() - expected.keys(),
            "misshapen": {name for name in expected if name in weights and expected[name].shape != weights[name].shape},
        }
        if found := [f"{len(names)} {fault}, such as {min(names)}" for fault, names in faults.items() if names]:
            raise ValueError(f"the weights do not fit the settings: {'; '.join(found)}")
        self.load_state_dict(weights, strict=False)
