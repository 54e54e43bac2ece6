"""screenasr demo"""

import tempfile
from pathlib import Path

from screenasr.cli.model_options import load_captioner, with_model_options
from screenasr.config import ModelConfig


@with_model_options
def run_demo(models: ModelConfig) -> None:
    """Synthesize a short recording, and caption it with and without its screen."""
    from rich.console import Console
    from rich.text import Text

    from screenasr.bench.synthetic.example import write_demo_recording

    with tempfile.TemporaryDirectory() as directory:
        write_demo_recording(recording_path := Path(directory) / "talk.mp4")
        captioner = load_captioner(models)
        baseline, biased = captioner.caption(recording_path, screen=False), captioner.caption(recording_path)
    baseline_words = {word.text for word in baseline.words}
    corrected_words = [word for word in biased.words if word.source and word.text not in baseline_words]
    console = Console(soft_wrap=True)
    console.print(Text(f"Audio alone:  {baseline.text}"))
    words = (Text(word.text, "bold cyan" if word in corrected_words else "") for word in biased.words)
    console.print(Text("With screen:  ") + Text(" ").join(words))
    for word in corrected_words:
        baseline_text = " ".join(
            other.text for other in baseline.words if word.start <= other.start < word.end
        )
        console.print(Text(f"  {baseline_text.strip('.,')} -> {word.text.strip('.,')}"))
