"""The CTC head and the transducer networks, behind one interface so that they share the search code."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from screenasr.nn.linear import Weights, load_linear
from screenasr.utils.units import FloatArray


class Decoder(Protocol):
    blank: int
    durations: Sequence[int]  # The numbers of frames by which a step can advance.
    merges_repeats: bool  # A token repeated on consecutive frames is emitted once.
    initial_state: FloatArray  # The state before the first token.

    def project_frames(self, encoded: Tensor) -> FloatArray:
        """Projects the encoder output to the frames that `score_tokens` takes."""

    def advance_states(self, states: Sequence[FloatArray], tokens: Sequence[int]) -> Sequence[FloatArray]:
        """The state that follows each pair of state and token."""

    def score_tokens(
        self, states: Sequence[FloatArray], frames: Sequence[FloatArray]
    ) -> tuple[FloatArray, FloatArray]:
        """Token log-probabilities and duration logits, for each pair of state and frame."""


def _to_numpy(x: Tensor) -> FloatArray:
    return x.float().cpu().numpy()


class CtcDecoder:
    durations: Sequence[int] = (1,)
    merges_repeats = True

    def __init__(self, weights: Weights, config: dict[str, Any]) -> None:
        self.blank: int = config["pad_token_id"]
        self.initial_state: FloatArray = np.empty(0, np.float32)
        self._head = load_linear(weights, "ctc_head")

    def project_frames(self, encoded: Tensor) -> FloatArray:
        return _to_numpy(self._head(encoded).float().log_softmax(1))

    def advance_states(self, states: Sequence[FloatArray], tokens: Sequence[int]) -> Sequence[FloatArray]:
        return states

    def score_tokens(
        self, states: Sequence[FloatArray], frames: Sequence[FloatArray]
    ) -> tuple[FloatArray, FloatArray]:
        return np.array(frames), np.zeros((len(frames), 1), np.float32)


class TdtDecoder:
    """A state's rows are the prediction network's output, then each LSTM layer's hidden and cell state."""

    merges_repeats = False

    def __init__(self, weights: Weights, config: dict[str, Any]) -> None:
        self.blank: int = config["blank_token_id"]
        self.durations: Sequence[int] = config["durations"] or [0]  # RNNT advances only on a blank.
        self._embedding = weights["decoder.embedding"]
        self._lstm_layers = [
            (
                load_linear(weights, f"decoder.lstm.{index}.ih"),
                load_linear(weights, f"decoder.lstm.{index}.hh"),
            )
            for index in range(config["num_decoder_layers"])
        ]
        self._encoder_projection = load_linear(weights, "encoder_projector")
        self._prediction_projection = load_linear(weights, "decoder.decoder_projector")
        self._joint = load_linear(weights, "joint.head", sparse=True)
        zero_state = np.zeros((1 + 2 * len(self._lstm_layers), self._embedding.shape[1]), np.float32)
        self.initial_state = self.advance_states([zero_state], [self.blank])[0]

    def project_frames(self, encoded: Tensor) -> FloatArray:
        return _to_numpy(self._encoder_projection(encoded))

    def advance_states(self, states: Sequence[FloatArray], tokens: Sequence[int]) -> Sequence[FloatArray]:
        previous_rows = torch.from_numpy(np.array(states)).to(self._embedding).unbind(1)
        x = self._embedding[list(tokens)]
        next_rows = []
        for index, (input_linear, recurrent_linear) in enumerate(self._lstm_layers):
            gates = input_linear(x)
            recurrent_linear.add_to(gates, previous_rows[1 + 2 * index])
            input_gate, forget_gate, _, output_gate = gates.sigmoid().chunk(4, 1)
            cell = torch.addcmul(
                forget_gate * previous_rows[2 + 2 * index], input_gate, gates.chunk(4, 1)[2].tanh()
            )
            x = output_gate * cell.tanh()
            next_rows += [x, cell]
        return list(_to_numpy(torch.stack([self._prediction_projection(x), *next_rows], 1)))

    def score_tokens(
        self, states: Sequence[FloatArray], frames: Sequence[FloatArray]
    ) -> tuple[FloatArray, FloatArray]:
        hidden = np.maximum(np.array([state[0] for state in states]) + np.array(frames), 0)
        logits = self._joint(torch.from_numpy(hidden).to(self._embedding)).float()
        token_count = self.blank + 1
        durations = (
            logits[:, token_count:] if logits.shape[1] > token_count else logits.new_zeros(len(logits), 1)
        )
        return _to_numpy(logits[:, :token_count].log_softmax(1)), _to_numpy(durations)
