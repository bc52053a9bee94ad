import dataclasses
import itertools
import json

import pandas as pd
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from benchmarks import plain
from hakg_pyg import memory, ops
from hakg_pyg.data import Events, from_frames, load
from hakg_pyg.errors import HAKGError
from hakg_pyg.nn.models import Embeddings
from hakg_pyg.scorers import Judge
from hakg_pyg.train import TrainedModel, built_in, load_recipe, train
from hakg_pyg.train.group import Group
from hakg_pyg.train.learner import Learner
from hakg_pyg.train.memory import check_fits
from hakg_pyg.train.mixing import Mixer
from hakg_pyg.train.models import Model, Shard
from hakg_pyg.train.search import Trial, search
from hakg_pyg.train.stopping import Stopping

CPU = torch.device("cpu")
RECIPES = ["default", "paper", "released"]


def quick(data, out=None, recipe="default", **settings):
    usual = {"progress": False, "device": "cpu", "channels": 16, "epochs": 6, "steps_per_epoch": 2}
    return train(data, out, recipe, **usual | settings)


@pytest.mark.parametrize("recipe", [*RECIPES, "default+net-only"])
def test_learns_saves_and_repeats(shop, tmp_path, recipe):
    settings = {"epochs": 25, "lr": 0.02, "batch_size": 200}
    model = quick(shop, tmp_path, recipe, **settings)
    again = quick(shop, None, recipe, **settings)
    assert model.metrics["test"]["recall@20"] > 0.75  # chance is 0.38
    torch.testing.assert_close(model.weights, again.weights, rtol=0, atol=0)
    assert json.loads((tmp_path / "metrics.json").read_text())["test"] == model.metrics["test"]
    assert TrainedModel.load(tmp_path).evaluate().means() == model.metrics["test"]


def test_what_is_tested_has_not_learned_the_test_pairs_and_what_is_served_has(shop):
    model = quick(shop)
    other = quick(
        dataclasses.replace(shop, events=Events.of_pairs(shop.train, shop.valid, shop.test[:, :5]))
    )
    histories = Judge.of(shop, "test").histories
    scores = model.tested.total(histories)
    torch.testing.assert_close(scores, other.tested.total(histories), rtol=0, atol=0)

    served = Judge.of(shop, "test").evaluate(model.mixture, k=5).means()
    assert served["recall@5"] > model.evaluate(5).means()["recall@5"] + 0.05


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_tested_model_learns_the_validation_pairs(shop, recipe, monkeypatch):
    sizes = []
    start = Model.__init__

    def note(model, data):
        assert data.valid.size(1) == data.test.size(1) == 0
        sizes.append(data.train.size(1))
        start(model, data)

    monkeypatch.setattr(Model, "__init__", note)
    quick(dataclasses.replace(shop, test_given=True), None, recipe, epochs=1)
    assert max(sizes) == shop.train.size(1) + shop.valid.size(1)


def test_users_without_history_and_new_items_are_reported_apart():
    past = pd.DataFrame({"user": list("aabbcc"), "item": list("xyxyxz")})
    future = pd.DataFrame({"user": list("acd"), "item": list("zwx")})
    groups = quick(from_frames(past, test=future)).metrics["test_groups"]
    users = {name: group["users"] for name, group in groups.items()}
    assert users == {"users with history": 2, "users without history": 1, "new items": 1}
    assert groups["users without history"]["ndcg@20"] == 1  # x is the most popular


def test_facts_teach_items_that_nobody_has():
    """Only tags join the items of the second half to those of the first."""
    pairs = [(user, user % 10 * 10 + step) for user in range(200) for step in (0, 1 + user % 4)]
    facts = [(item, "tag", f"tag {item // 10}") for item in range(100)]
    future = [(user, user % 10 * 10 + 9) for user in range(200)]
    data = from_frames(
        pd.DataFrame(pairs, columns=["user", "item"]),
        pd.DataFrame(facts, columns=["head", "relation", "tail"]),
        pd.DataFrame({"item": range(100)}),
        test=pd.DataFrame(future, columns=["user", "item"]),
    )
    behaviour_only = {"recipe": "default+net-only", "attribute_weight": 0}
    assert quick(data, **behaviour_only).metrics["test"]["recall@20"] > 0.9
    assert quick(data, **behaviour_only, fact_weight=0).metrics["test"]["recall@20"] < 0.5


def test_a_fact_that_is_predicted_is_hidden_from_the_relation_layer(shop):
    model = load_recipe(channels=8).build(shop)
    structure = model.net.structure
    batch = next(model.batches(1, Shard()))
    rows, items = batch.hidden[:, batch.baskets[batch.hidden[0]] >= shop.num_users]
    entries = torch.searchsorted(model.baskets.members.keys, batch.baskets[rows] * 60 + items)
    predicted = model.baskets.triples[entries - shop.train.size(1)]

    read = []
    model.net.relation_conv.register_forward_pre_hook(lambda _, inputs: read.append(inputs[1]))
    model.loss(batch)
    visible = structure.triple[: structure.num_item_facts][read[0].keep]
    assert len(predicted) > 20 and len(visible) > 20
    assert not torch.isin(predicted, visible).any()


def test_fused_portable_and_plain_training_converge_alike(shop):
    recipe = load_recipe("paper", channels=8, cone_weight=0)
    curves = []
    for path in ("fused", "portable", "plain"):
        torch.manual_seed(0)
        model = recipe.build(shop).double()
        if path == "plain":
            model.net.encode = lambda users, net=model.net, **_: plain_embeddings(net, users)
        optimizer = torch.optim.Adam(model.parameters(), 0.01)
        curves.append([])
        for batch in (batch for _ in range(10) for batch in model.batches(2, Shard())):
            with ops.portable() if path == "portable" else torch.enable_grad():
                curves[-1].append(model.loss(batch))
            optimizer.zero_grad()
            curves[-1][-1].backward()
            optimizer.step()
    torch.testing.assert_close(curves[1:], [curves[0]] * 2, rtol=1e-6, atol=0)
    assert curves[0][-1] < 0.7 * curves[0][0]


def plain_embeddings(net, users):
    graph = net.structure
    gates = [(net.gates[0].w1, net.gates[0].w2)] * 3
    tables = [net.user, net.collab, net.entity]
    edges = (graph.pairs, graph.edge_index, graph.edge_type)
    user, *items = plain.propagate(tables, net.relation_conv.relation, gates, *edges, False)
    return Embeddings(user[users], *items)


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_portable_step_never_reads_a_value(shop, recipe):
    """Fake tensors have no data, so anything that would wait for a GPU fails on them."""
    with ops.portable():
        learner = Learner(shop, load_recipe(recipe), 0, Group(CPU))
        batch = next(learner.batches())
        learner.model.net.structure.graphs()
        with FakeTensorMode(allow_non_fake_inputs=True):
            loss = learner.model.loss(batch)
            gradients = torch.autograd.grad(loss, list(learner.model.parameters()))
    assert len(gradients) == len(learner.live)


@pytest.mark.parametrize("recipe", RECIPES)
def test_degenerate_data(shop, recipe):
    everything = torch.stack([torch.zeros(60).long(), torch.arange(60)])
    data = dataclasses.replace(
        shop, events=Events.of_pairs(everything), triples=shop.triples[:, :0]
    )
    metrics = quick(data, None, recipe, epochs=2).metrics
    assert metrics["best_epoch"] == 2 and metrics["test"] == metrics["validation"] == {}


CHANGES = [*built_in("ablations").values(), {"num_layers": 0}, {"cone_weight": 0.1}]


@pytest.mark.parametrize("change", CHANGES, ids=str)
def test_ablations_train(shop, change):
    """Each starts from a recipe that it changes, and so must give other losses."""
    base = load_recipe("default+net-only", epochs=12, patience=12, refit=False, lr=0.02)
    if base.but(**change) == base or "hierarchy" in change:
        base = base.but(cone_weight=0.1, num_layers=2)

    def losses(recipe):
        history = quick(shop, None, recipe, epochs=12).metrics["history"]
        return [row["loss"] for row in history]

    changed = losses(base.but(**change))
    assert sum(changed[-4:]) < sum(changed[:4])
    is_the_same_hierarchy = "hierarchy" in change  # every triple of this shop touches an item
    assert is_the_same_hierarchy or changed != losses(base)


def test_divergence_keeps_the_best_model(shop, tmp_path, monkeypatch):
    forward = Model.forward
    calls = itertools.count()
    monkeypatch.setattr(
        Model, "forward", lambda *args: forward(*args) * (1 if next(calls) < 5 else torch.nan)
    )
    with pytest.raises(HAKGError, match="not finite in epoch 3.*best model"):
        quick(shop, tmp_path)
    assert all(x.isfinite().all() for x in TrainedModel.load(tmp_path).weights.values())


def test_divergence_in_the_first_epoch_is_reported_before_other_scorers_are_tuned(
    shop, monkeypatch
):
    forward = Model.forward
    monkeypatch.setattr(Model, "forward", lambda *args: forward(*args) * torch.nan)
    monkeypatch.setattr(Mixer, "tune", None)
    with pytest.raises(HAKGError, match="not finite in epoch 1"):
        quick(shop)


def test_weight_decay_is_a_penalty_on_the_loss_of_all_pairs(shop):
    def without_gradient(model, batch):
        return 0 * model.loss(batch)

    recipe = load_recipe("bpr-mf", weight_decay=3.0)
    learner = Learner(shop, recipe, 0, Group(CPU), loss_fn=without_gradient)
    users = learner.model.net.user
    slope = 3.0 * users.detach() / shop.train.size(1)
    learner.step(next(learner.batches()))
    first_moment = learner.optimizer.state[users]["exp_avg"]
    torch.testing.assert_close(first_moment, 0.1 * slope, atol=0, rtol=1e-4)


@pytest.mark.parametrize(("smallest", "batch"), [(1, 11), (100, 108), (1000, 432)])
def test_a_growing_batch_has_a_floor_and_the_epoch_keeps_its_steps(shop, smallest, batch):
    recipe = load_recipe("bpr-mf", steps_per_epoch=40, smallest_batch=smallest)
    sizes = [len(each.users) for each in Learner(shop, recipe, 0, Group(CPU)).batches()]
    assert (len(sizes), max(sizes)) == (40, batch)


def test_training_leaves_the_random_generator_alone(shop):
    before = torch.get_rng_state()
    quick(shop)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_graph_that_cannot_fit_is_refused(shop):
    class Huge(list):
        def __len__(self):
            return 10**11

    with pytest.raises(HAKGError, match="needs about .* GiB"):
        check_fits(dataclasses.replace(shop, entity_ids=Huge()), load_recipe(), CPU)


def test_a_containers_limit_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_CGROUP", tmp_path)
    (tmp_path / "memory.current").write_text("700\n")
    (tmp_path / "memory.stat").write_text("anon 500\ninactive_file 200\n")
    (tmp_path / "memory.max").write_text("1000\n")
    assert memory.available_memory() == 500
    (tmp_path / "memory.max").write_text("max\n")
    assert memory.available_memory() > 10**6


def test_recipes(tmp_path):
    preset = load_recipe("released+yelp2018+no-gate", epochs="3").flat()
    expected = {"num_layers": 2, "margin": 0.8, "translate": "head", "gate": "none", "epochs": 3}
    assert expected.items() <= preset.items()
    assert load_recipe(preset).flat() == preset
    assert load_recipe("default+no-network").mixing.scorers == load_recipe().mixing.scorers[1:]

    (tmp_path / "mine.toml").write_text('base = "released"\nchannels = 8\n')
    assert load_recipe(tmp_path / "mine.toml") == load_recipe("released", channels=8)
    for settings, message in (
        ({"epoch": 1}, "'epochs'"),
        ({"lr": "nan"}, "lr"),
        ({"channels": 10**12}, "channels"),
        ({"scorers": "network,blnd"}, "the scorers are"),
        ({"fixed": {"blend": {"depth": 1}}}, "depth"),
        ({"curvature": 0, "learn_curvature": True}, "above 0"),
    ):
        with pytest.raises(HAKGError, match=message):
            load_recipe(**settings)


def test_stopping_waits_for_its_patience_and_less_in_a_long_run(shop):
    history = [{"recall@20": recall} for recall in (0.1, 0.2, 0.201)]

    def fewest(users=50, **settings):
        schedule = load_recipe(patience=4, **settings).schedule
        return Stopping(schedule, shop.train.size(1), users).fewest_epochs(history)

    assert fewest() == 6
    assert fewest(min_gain=0) == 7
    assert fewest(long_run=1) == 4
    assert fewest(epochs=5) == 5
    assert fewest(users=0) == 100


def test_a_climb_finds_the_peak_in_few_trials():
    def attempt(settings):
        return Trial(settings, 100 - abs(settings["a"] - 7) - abs(settings["b"] - 2), None)

    grid = {"a": range(10), "b": range(10)}
    best, trials = search(attempt, grid, {"a": 4, "b": 4})
    assert best.settings == search(attempt, grid)[0].settings == {"a": 7, "b": 2}
    assert trials == 9


@pytest.mark.parametrize(
    ("recipe", "floor"), [("default", 0.395), ("default+net-only", 0.39), ("released", 0.36)]
)
def test_accuracy_on_lastfm(real_data, recipe, floor):
    model = train(load(real_data("lastfm-small")), None, recipe, progress=False)
    assert floor < model.metrics["test"]["recall@20"] < 0.5


@pytest.mark.parametrize(
    ("name", "recall", "ndcg"), [("alibaba-ifashion", 0.0312, 0.0167), ("last-fm", 0.0229, 0.0198)]
)
def test_popularity_gets_its_published_figures(real_data, name, recall, ndcg):
    found = train(load(real_data(name)), None, "popularity").metrics["test"]
    assert found == pytest.approx({"recall@20": recall, "ndcg@20": ndcg}, abs=1e-4)
