"""The three modules, alone and as a chain, with a small untrained encoder."""

import copy
import shutil
import time

import psutil
import pytest
import safetensors.torch
import torch
from support import FIXTURES, read_rows, tiny_encoder

from napari_tsor import (
    AblationConfig,
    CancelledError,
    GradeConfig,
    Notice,
    Progress,
    Run,
    TrainConfig,
    TsorError,
    ablate,
    grade,
    make_phantom,
    read_card,
    resume,
    train,
    write_phantom,
)
from napari_tsor.jobs.detached import start_training
from napari_tsor.progress import ignore
from napari_tsor.prostate.evaluation.results import read_evaluation
from napari_tsor.prostate.inference.runtime.with_torch import load_encoder
from napari_tsor.prostate.training import module_jobs
from napari_tsor.prostate.training.cohort import training_cohort
from napari_tsor.prostate.training.data import patch_cache
from napari_tsor.prostate.training.engine import pretraining_task, trainable_encoder
from napari_tsor.prostate.training.engine.ddp import TrainingGroup
from napari_tsor.prostate.training.engine.run_module import new_task
from napari_tsor.prostate.training.engine.trainer import Trainer
from napari_tsor.prostate.training.module_record import read_record
from napari_tsor.prostate.training.pretrained import pretrained_encoder

pytestmark = pytest.mark.usefixtures("short_head_fitting")
CPU = TrainingGroup(torch.device("cpu"))


def weights(run, module):
    return (run / f"module{module}/encoder.safetensors").read_bytes()


def job_for(module, settings, **changes):
    config = TrainConfig(**settings | changes, out="unused")
    slides = [slide for slide in training_cohort(config, ignore).slides if slide.split != "test"]
    encoder = pretrained_encoder(config, ignore)
    cut, _ = module_jobs.cut_slides(slides, config, encoder.card, ignore)
    return module_jobs.module_job(module, config, encoder, cut)


def stop_at(stage, done):
    def listener(event):
        if isinstance(event, Progress) and event.stage.startswith(stage) and event.done >= done:
            raise CancelledError

    return listener


def test_the_chain_hands_each_module_the_one_before(paper_run, short_paper):
    records = [read_record(paper_run / f"module{number}") for number in (1, 2, 3)]
    assert [(record.finished, len(record.epochs)) for record in records] == [(True, 2)] * 3
    assert records[2].plan.previous == records[1].plan
    assert weights(paper_run, 3) == (paper_run / "model/encoder.safetensors").read_bytes()
    first, student, final = (
        safetensors.torch.load_file(file)["bn1.running_mean"]
        for file in (
            short_paper["encoder_weights"],
            *(paper_run / f"module{number}/encoder.safetensors" for number in (2, 3)),
        )
    )
    assert not torch.equal(first, student)
    assert not torch.equal(student, final)

    splits = {row["slide"]: row["split"] for row in read_rows(paper_run / "split.csv")}
    assert sorted(name for name in splits if splits[name] == "test") == ["s12", "s13"]
    assert {splits[row["slide"]] for row in read_rows(paper_run / "module1/patches.csv")} == {
        "train"
    }
    card = read_card(paper_run)
    assert card.validation.slides == sum(map(sum, records[2].confusion)) >= 2
    assert len(card.training.fingerprints) == 12
    assert Run(paper_run).status().state == "finished"
    assert not list(paper_run.glob("*/checkpoint*"))


def test_the_validation_figures_are_what_grading_gives(paper_run, lab):
    rows = [row for row in read_rows(paper_run / "split.csv") if row["split"] == "validation"]
    slides = [lab["slides"] / f"{row['slide']}.tiff" for row in rows]
    confusion = [[0] * 6 for _ in range(6)]
    for row, result in zip(rows, grade(GradeConfig(slides=slides, model=paper_run)), strict=True):
        if result.isup is not None:
            confusion[int(row["isup"])][result.isup] += 1
    assert confusion == read_record(paper_run / "module3").confusion


def test_modules_run_one_by_one_and_stopped_give_the_chains_model(paper_run, short_paper, tmp_path):
    for module in (1, 2, 3):
        config = TrainConfig(**short_paper, out=tmp_path, module=module)
        with pytest.raises(CancelledError):
            train(config, stop_at(f"Module {module}", 1))
        assert Run(tmp_path).status().state == "stopped"
        assert read_record(tmp_path / f"module{module}").step == 2
        with pytest.raises(TsorError, match="seed was 0, and is now 1"):
            train(config.model_copy(update={"seed": 1}))
        result = resume(tmp_path)
        assert (result.model is None) == (module < 3)
        assert weights(tmp_path, module) == weights(paper_run, module)
    assert read_record(tmp_path / "module3").losses == read_record(paper_run / "module3").losses
    with pytest.raises(TsorError, match="nothing to resume"):
        resume(tmp_path)


def test_a_killed_run_resumes_to_the_same_weights(short_paper, tmp_path):
    config = TrainConfig(
        **short_paper | {"epochs": 6, "stain_weight": 0}, module=2, out=tmp_path / "killed"
    )
    process, run = start_training(config.out, config), Run(config.out)
    while not (run.folder / "module2/checkpoint.safetensors").exists():
        assert process.poll() is None, (run.folder / "log.txt").read_text()
        time.sleep(0.01)
    psutil.Process(process.pid).suspend()
    assert run.status().state == "running"
    with pytest.raises(TsorError, match="already training"):
        train(config)
    process.kill()
    process.wait()
    assert run.status().state == "interrupted"

    events = []
    resume(run.folder, events.append)
    assert min(e.done for e in events if getattr(e, "stage", "").startswith("Module 2")) > 0
    train(config.model_copy(update={"out": tmp_path / "unbroken"}))
    assert weights(run.folder, 2) == weights(tmp_path / "unbroken", 2)


def test_two_processes_take_the_steps_of_one(short_paper, tmp_path):
    """A transformer has no batch norm, so the result cannot depend on how a batch is shared."""
    encoder = tiny_encoder(tmp_path / "vit.safetensors", "test_vit")
    settings = short_paper | encoder | {"module": 1, "epochs": 3, "full_precision": True}
    for count in (1, 2):
        train(
            TrainConfig(**settings | {"preset": "best"}, processes=count, out=tmp_path / str(count))
        )
    alone, shared = (read_record(tmp_path / name / "module1") for name in "12")
    assert alone.losses[-1][1] != pytest.approx(alone.losses[0][1], rel=0.01)
    assert [loss for _, loss in shared.losses] == pytest.approx(
        [loss for _, loss in alone.losses], rel=1e-3
    )
    assert shared.epochs[-1] == pytest.approx(alone.epochs[-1], rel=1e-3)


def test_equations_4_to_6_and_the_moving_average(short_paper):
    task = new_task(job_for(2, short_paper, stain_weight=0.5, full_precision=True), CPU).eval()
    batch = task.load(range(4), 0)
    with torch.no_grad():
        views = batch.views(CPU.device)
        student = [task.predictor(task.projector(task.encoder(view))) for view in views]
        teacher = [task.teacher_projector(task.teacher(view)) for view in views]
        total = sum(task(part) for part in task.parts(batch)) / 4

        def term(one, other):
            return (2 - 2 * torch.cosine_similarity(student[one], teacher[other])).mean()

        expected = (term(0, 1) + term(1, 0)) / 2 + 0.5 * (term(2, 3) + term(3, 2)) / 2
        assert total.item() == pytest.approx(expected.item(), rel=1e-4)
        # The paper's loss is the mean over the 256 outputs, and the trainer's is their sum.
        assert task.network.loss(views).item() == pytest.approx(expected.item() / 256, rel=1e-4)
        for network, value in ((task.encoder, 1), (task.projector, 1), (task.teacher, 0)):
            for parameter in network.parameters():
                parameter.fill_(value)
    task.after_step(0)
    assert all(torch.allclose(p, torch.tensor(0.004)) for p in task.teacher.parameters())
    assert not any(parameter.requires_grad for parameter in task.teacher.parameters())


def test_module_2_keeps_the_keys_and_the_order_of_its_checkpoints(short_paper):
    """The optimiser's state is stored by each parameter's position."""
    task = new_task(job_for(2, short_paper), CPU)
    parts = dict.fromkeys(key.split(".")[0] for key in task.state_dict())
    assert " ".join(parts) == "first_spread encoder projector predictor teacher teacher_projector"


def test_a_collapsed_encoder_is_never_kept(short_paper, tmp_path, monkeypatch):
    spreads = iter([1.0, 0.9, 0.01, 1.0, 0.01])
    monkeypatch.setattr(pretraining_task, "spread", lambda _: next(spreads))
    settings, events = short_paper | {"module": 2, "epochs": 5, "stain_weight": 0}, []
    train(TrainConfig(**settings, out=tmp_path / "late"), events.append)
    record = read_record(tmp_path / "late/module2")
    assert (len(record.epochs), record.kept_epoch) == (2, 1)
    assert any(isinstance(event, Notice) and "collapsed" in event.text for event in events)
    with pytest.raises(TsorError, match="collapsed"):
        train(TrainConfig(**settings, out=tmp_path / "early"))
    assert Run(tmp_path / "early").status().state == "failed"


def test_no_module_may_have_learned_from_a_held_out_slide(paper_run, short_paper, tmp_path):
    rows = read_rows(paper_run / "split.csv")
    patient = next(row["patient"] for row in rows if row["split"] == "train")
    lines = [
        f"{r['slide']},{r['isup']},{'test' if r['patient'] == patient else r['split']}"
        for r in rows
    ]
    (labels := tmp_path / "labels.csv").write_text("\n".join(["slide,isup,split", *lines]))
    settings = short_paper | {"labels": labels, "module": 3, "out": tmp_path / "run"}
    with pytest.raises(TsorError, match="learned from slides that this run holds out"):
        train(TrainConfig(**settings, start_from=paper_run))
    with pytest.raises(TsorError, match="Module 2 has not finished"):
        train(TrainConfig(**settings, start_from=tmp_path))
    assert {slide.name for slide in job_for(3, short_paper).train}.isdisjoint({"s12", "s13"})


def test_the_papers_batch_fits_in_12_gb(short_paper):
    """The real encoder's activations, counted as autograd keeps them."""
    config = TrainConfig(slides=".", out=".", preset="paper")
    published = pretrained_encoder(config, ignore)
    for dtype in (torch.bfloat16, torch.float32):
        encoder = trainable_encoder.TrainableEncoder(load_encoder(published), 256, dtype)
        assert 30e6 < encoder.bytes_per_patch / (dtype.itemsize / 2) < 120e6
        assert encoder.patches_at_once * encoder.bytes_per_patch < 7e9
        # In half precision two whole bags fit, so nothing has to be computed twice.
        assert encoder.patches_at_once >= 36 * 4 / dtype.itemsize


def test_fast_layers_and_recomputing_leave_the_gradient_as_it_is(short_paper):
    published = pretrained_encoder(TrainConfig(slides=".", out=".", preset="paper"), ignore)
    plain = load_encoder(published)
    fast = trainable_encoder.TrainableEncoder(copy.deepcopy(plain), 64, torch.float32).eval()
    fast.patches_at_once = fast._chunk = 2
    torch.manual_seed(0)
    views = torch.randint(100, 200, (5, 64, 64, 3)), torch.ones(5, 2, 2)
    direction = torch.randn(5, fast.size)
    ours, theirs = fast(views), plain(*views)[0]
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-3)
    gradients = [
        torch.cat(
            [g.flatten() for g in torch.autograd.grad(out, list(net.parameters()), direction)]
        )
        for out, net in ((ours, fast), (theirs, plain))
    ]
    assert (gradients[0] - gradients[1]).norm() < 1e-3 * gradients[1].norm()


def test_patches_are_cut_once_until_something_changes(lab, tmp_path, monkeypatch):
    monkeypatch.setenv("TSOR_HOME", str(tmp_path))
    stored, store = [], patch_cache._store
    monkeypatch.setattr(patch_cache, "_store", lambda *given: stored.append(1) or store(*given))
    slides = shutil.copytree(lab["slides"], tmp_path / "slides")
    settings = lab | {"preset": "paper", "slides": slides}
    cut = job_for(3, settings).train[0].cuts[0]
    pixels, masks = cut.read(range(len(cut.cells)))
    brightness = pixels.mean(axis=(1, 2, 3))
    assert (brightness[1:] > brightness[:-1] - 1).all()
    assert masks.mean(axis=(1, 2)).tolist() == pytest.approx(cut.shares)
    job_for(3, settings)
    assert len(stored) == 12

    write_phantom(make_phantom(0, 77, length_mm=1.5), slides / "s0.tiff")
    cut = job_for(3, settings).train[0].cuts[0]
    assert len(stored) == 13
    job_for(3, settings, encoder_mpp=3)
    assert len(stored) == 25

    content = bytearray(cut.file.read_bytes())
    content[len(content) // 2] ^= 1
    cut.file.write_bytes(content)
    with pytest.raises(TsorError, match="Resume the run"):
        cut.read(range(len(cut.cells)))
    job_for(3, settings)
    assert len(stored) == 26


def test_the_ablation_gives_the_papers_two_tables(paper_run, short_paper, tmp_path):
    shutil.copytree(paper_run, tmp_path / "full")
    tables = ablate(AblationConfig(training=TrainConfig(**short_paper, out=tmp_path)))
    assert [len(tables[name]) for name in ("table2", "table3")] == [4, 5]
    assert len(read_rows(tmp_path / "table3.csv")) == 4
    assert weights(tmp_path / "full", 3) == weights(paper_run, 3)
    plans = {run.name: read_record(run / "module3").plan for run in tmp_path.glob("no-*")}
    assert plans["no-ssl"].previous is None
    assert plans["no-ssl-cross-entropy"].settings["loss"] == "cross-entropy"
    assert plans["no-stain-loss"].previous.settings["stain_weight"] == 0
    assert len({weights(tmp_path / name, 3) for name in (*plans, "full")}) == 4


def test_a_run_stored_in_format_1_opens_and_trains_on(lab, tmp_path):
    run = Run(shutil.copytree(FIXTURES / "run-format-1", tmp_path / "run"))
    config, record = run.config(), read_record(run.folder / "module3")
    assert (config.preset, config.epochs, run.status().state) == ("paper", 2, "stopped")
    assert read_evaluation(run.folder / "evaluation").models[0].slides == 2
    here = {"encoder": str(run.folder / "encoder"), "encoder_weights": None}
    settings = config.model_dump(exclude={"out"}) | lab | here
    assert TrainConfig(**settings, out=".").deciding_settings(3) == record.plan.settings
    trainer = Trainer(new_task(job_for(3, settings), CPU), record, run.folder / "module3", ignore)
    assert trainer.state.record.step == 3
    assert {int(state["step"]) for state in trainer.state.optimiser.state.values()} == {3}
    assert len(trainer.fit().epochs) == 2


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("module", [1, 2, 3])
def test_a_paper_step_fits_a_12_gb_gpu(lab, tmp_path, monkeypatch, module):
    total = torch.cuda.get_device_properties(0).total_memory
    share = min(1, 12e9 / total)
    monkeypatch.setattr(trainable_encoder, "_SHARE_OF_GPU", trainable_encoder._SHARE_OF_GPU * share)
    job = job_for(module, {"slides": lab["slides"], "labels": lab["labels"], "preset": "paper"})
    task = new_task(job, TrainingGroup(torch.device("cuda:0")))
    for slide in job.train:  # full bags, from the few patches that these slides have
        object.__setattr__(slide.cuts[0], "shares", [1.0] * 36)
    read = patch_cache.Cut.read
    monkeypatch.setattr(patch_cache.Cut, "read", lambda cut, wanted: read(cut, [0] * len(wanted)))
    torch.cuda.reset_peak_memory_stats()
    items = [index % task.items for index in range(job.settings.batch_size)]
    for part in task.parts(task.load(items, 0)):
        (loss := task(part)).backward()
        assert loss.isfinite()
    assert torch.cuda.max_memory_allocated() < 11e9
