"""An epoch of each module, with the encoder unfrozen and loading included, beside a plain loop.

    python benchmarks/training.py [--device cuda] [--labels TABLE FOLDER]

With no arguments it trains on generated slides. The plain loop is eager fp32 timm; it reads its
patches from the slides with OpenSlide in each epoch, and augments them with torchvision. It is
handed the patches' places. It takes one slide at a time on a CPU, since eight need some 40 GB.
"""

import copy
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import openslide
import timm
import torch
from common import argument_parser, describe_machine, print_row
from torchvision.transforms import v2

from napari_tsor import TrainConfig, make_phantom, write_phantom
from napari_tsor.progress import ignore
from napari_tsor.prostate.training.cohort import training_cohort
from napari_tsor.prostate.training.engine.ddp import TrainingGroup
from napari_tsor.prostate.training.engine.pretraining_task import LOSS_SCALE
from napari_tsor.prostate.training.engine.run_module import new_task
from napari_tsor.prostate.training.engine.trainer import Trainer
from napari_tsor.prostate.training.module_jobs import cut_slides, module_job
from napari_tsor.prostate.training.module_record import ModulePlan, ModuleRecord
from napari_tsor.prostate.training.pretrained import pretrained_encoder
from napari_tsor.prostate.tsor.module1 import bag_probabilities, pattern_loss
from napari_tsor.prostate.tsor.module2 import view_loss
from napari_tsor.prostate.tsor.module3 import ordinal_loss
from napari_tsor.prostate.tsor.stain import restain
from napari_tsor.slides.slide import Slide

SLIDES, PATCH_SET = 8, 40  # one of the paper's batches
FLIPS = [v2.RandomHorizontalFlip(), v2.RandomVerticalFlip()]
AUGMENT = v2.Compose(
    [*FLIPS, v2.RandomAffine(20, scale=(0.9, 1.1)), v2.ColorJitter(0.15, 0.15, 0.2, 0.04)]
)
COLOUR = [v2.ColorJitter(0.3, 0.3, 0.2, 0.1), v2.RandomGrayscale(0.2), v2.GaussianBlur(3)]
AUG1 = v2.Compose([v2.RandomResizedCrop(256, (0.25, 1)), *FLIPS, *COLOUR])


class PlainLoop:
    """The baseline. It borrows the task's heads and losses, which take next to no time."""

    def __init__(self, task, paths):
        self.task, self.job, self.paths, self.device = task, task.job, paths, task.group.device
        overlay = {"file": str(self.job.encoder_file)}
        self.network = timm.create_model(
            self.job.encoder.name, pretrained=True, pretrained_cfg_overlay=overlay, num_classes=0
        ).to(self.device)
        self.teacher = copy.deepcopy(self.network)
        self.optimiser = torch.optim.Adam(self.network.parameters(), 3e-4)

    def read(self, slide, indices):
        with Slide(self.paths[slide.name]) as opened:
            step = self.job.encoder.mpp / opened.pixel_size.x
        with openslide.OpenSlide(self.paths[slide.name]) as opened:
            level = opened.get_best_level_for_downsample(step * 1.02)
            size = (round(256 * step / opened.level_downsamples[level]),) * 2
            places = (
                (np.array(slide.cuts[0].cells)[indices, ::-1] * 256 * step).astype(int).tolist()
            )
            return [
                opened.read_region(at, level, size).convert("RGB").resize((256, 256))
                for at in places
            ]

    def tensor(self, pictures):
        pixels = torch.from_numpy(np.stack(pictures)).to(self.device)
        return pixels.permute(0, 3, 1, 2).contiguous() / 127.5 - 1

    def bags(self):
        at_once = SLIDES if self.device.type == "cuda" else 1
        for start in range(0, SLIDES, at_once):
            slides = self.job.train[start : start + at_once]
            bags = [self.read(slide, slice(36)) for slide in slides]
            embeddings = self.network(
                self.tensor([AUGMENT(patch) for bag in bags for patch in bag])
            )
            parts = zip(slides, embeddings.split(list(map(len, bags))), strict=True)
            sum(self.bag_loss(slide, bag[None]) for slide, bag in parts).backward()

    def bag_loss(self, slide, bag):
        shares = bag.new_ones(bag.shape[:2])
        if self.job.module == 3:
            return ordinal_loss(self.task.head(bag, shares)[0], bag.new_tensor([slide.isup]))
        found = bag_probabilities(self.task.patterns(bag), shares, 2)
        return pattern_loss(found, bag.new_tensor([slide.patterns]))

    def views(self):
        task, random = self.task, np.random.default_rng(0)
        patches = [
            self.read(self.job.train[slide], [index])[0] for slide, index in self.job.patch_set
        ]
        for weight, change in ((1, AUG1), (0.02, lambda patch: restain(np.array(patch), random))):
            pair = [self.tensor([change(patch) for patch in patches]) for _ in range(2)]
            for one, other in (pair, pair[::-1]):
                with torch.no_grad():
                    target = task.network.teacher_projector(self.teacher(other))
                prediction = task.network.predictor(task.network.projector(self.network(one)))
                (LOSS_SCALE * weight * view_loss(prediction, target)).backward()

    def epoch(self):
        if self.job.module == 2:
            self.views()
        else:
            self.bags()
        self.optimiser.step()
        self.optimiser.zero_grad()


def seconds(work, device):
    start = time.perf_counter()
    work()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def generated_cohort(folder, length_mm):
    rows = ["slide,isup,split"]
    for seed in range(12):
        write_phantom(
            make_phantom(1 + seed % 5, 9100 + seed, mpp=0.97, length_mm=length_mm),
            folder / f"{seed}.tiff",
        )
        rows.append(f"{seed},{1 + seed % 5},{'train' if seed < SLIDES else 'validation'}")
    (folder / "labels.csv").write_text("\n".join(rows))
    return {"slides": folder, "labels": folder / "labels.csv"}


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--labels", type=Path)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--no-baseline", action="store_true", help="to see our own peak memory")
    parser.add_argument("--length-mm", type=float, default=3, help="8 gives full bags of 36")
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        print("Skipped: there is no CUDA GPU.")
        return
    device = torch.device(options.device)
    print(describe_machine(), "Target: 2x the plain loop.")
    print_row("module", "patches", "plain loop", "napari-tsor", "ratio")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cohort = (
            {"slides": options.slides[0], "labels": options.labels}
            if options.slides
            else generated_cohort(folder, options.length_mm)
        )
        config = TrainConfig(**cohort, out=folder, preset="paper", patches_per_class=PATCH_SET // 4)
        labelled = training_cohort(config, ignore).slides
        slides = [slide for slide in labelled if slide.split == "train" and slide.isup][:SLIDES]
        weights = pretrained_encoder(config, ignore)
        cut, _ = cut_slides(slides, config, weights.card, ignore)
        for module in (1, 2, 3):
            compare(module_job(module, config, weights, cut), slides, device, folder, options)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    if device.type == "cuda":
        peak = torch.cuda.max_memory_reserved() / 1e9
    print(f"Peak memory on the {options.device}: {peak:.1f} GB")


def compare(job, slides, device, folder, options):
    task = new_task(job, TrainingGroup(device))
    task.prepare = lambda: None
    plan = ModulePlan(module=job.module, settings={}, encoder=job.encoder, cohort="")
    trainer = Trainer(task, ModuleRecord(plan=plan), folder, ignore)
    trainer._step(trainer._load(0))  # to warm up
    ours = seconds(lambda: trainer._step(trainer._load(1)), device)
    theirs = np.nan
    if not options.no_baseline:
        plain = PlainLoop(task, {slide.name: slide.path for slide in slides})
        if device.type == "cuda":
            plain.epoch()  # to warm the GPU up
        theirs = seconds(plain.epoch, device)
    patches = len(job.patch_set) or sum(len(slide.cuts[0].cells[:36]) for slide in job.train)
    print_row(job.module, patches, f"{theirs:.1f} s", f"{ours:.1f} s", f"{theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
