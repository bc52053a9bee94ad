import contextlib
import copy
import pickle
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from torch_geometric.data import HeteroData
from torch_geometric.transforms import RandomLinkSplit, ToUndirected

from benchmarks import plain
from hakg_pyg import ops
from hakg_pyg.nn import HAKGNet, cone_violations, contrastive_loss
from hakg_pyg.transforms import MarkHierarchy, apex_side, krackhardt_scores

TARGET = ("reader", "read", "book")


def edges(sources, targets, count):
    return torch.stack([torch.randint(sources, (count,)), torch.randint(targets, (count,))]).unique(
        dim=1
    )


@pytest.fixture
def data():
    data = HeteroData()
    for name, count in (("author", 6), ("reader", 15), ("book", 12), ("genre", 3)):
        data[name].num_nodes = count
    data[TARGET].edge_index = edges(15, 12, 70)
    data["author", "wrote", "book"].edge_index = edges(6, 12, 14)
    data["book", "is", "genre"].edge_index = torch.stack([torch.arange(12), torch.arange(12) % 3])
    data["book", "is", "genre"].edge_type = torch.arange(12) % 2
    return data


def oracle(net, released):
    graph, gates = net.structure, [(gate.w1, gate.w2) for gate in net.gates]
    structure = (gates * 3)[:3], graph.pairs, graph.edge_index, graph.edge_type
    return plain.propagate(
        [net.user, net.collab, net.entity], net.relation_conv.relation, *structure, released
    )


@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize("released", [False, True])
def test_equals_the_plain_model(data, released, portable, assert_same):
    options = {"translate": "head", "normalize": True, "gate": "layer"} if released else {}
    net, users = (
        HAKGNet(data, TARGET, 8, init_norm=0.4, **options).double(),
        torch.tensor([3, 1, 14]),
    )
    (user, collab, entity), parameters = oracle(net, released), list(net.parameters())
    with ops.portable() if portable else contextlib.nullcontext():
        assert_same(
            torch.cat(net.encode(all_entities=True)), torch.cat([user, collab, entity]), parameters
        )
        assert_same(
            torch.cat(net.encode(users=users)),
            torch.cat([user[users], collab, entity[:12]]),
            parameters,
        )
        u, i = net.structure.pairs
        expected = F.cosine_similarity(user[u], collab[i]) + F.cosine_similarity(user[u], entity[i])
        assert_same(net(), expected, parameters)


@pytest.mark.parametrize("portable", [False, True])
def test_cone_loss(data, portable, assert_same):
    net = HAKGNet(data, TARGET, 70, init_norm=0.7, learn_curvature=True).double()
    point, apex = plain.stock_ball(torch.float64).expmap0(net.entity[net.structure.hierarchy])
    assert (net.structure.hierarchy[0] < 12).all()
    with ops.portable() if portable else contextlib.nullcontext():
        torch.manual_seed(1)
        found = net.cone_loss(net.entity)
        torch.manual_seed(1)
        mask = ops.unpack(ops.random_mask(len(point), 70, 0.5, point.device), 70)
    assert_same(found, plain.outside_cone(apex * mask, point * mask).mean(), [net.entity])
    graph, c = (
        net.structure.graphs().hierarchy,
        torch.tensor(0.6, dtype=torch.float64, requires_grad=True),
    )
    assert torch.autograd.gradcheck(lambda c: cone_violations(net.entity, graph, c), c)


def test_contrastive_loss_by_hand():
    positive, negative = torch.tensor([[0.5], [0.25]]), torch.tensor([[[0.9, 0.1]], [[0.7, 0.8]]])
    assert contrastive_loss(positive, negative, 0.6).item() == pytest.approx(1.25 + (1.0 + 0.3) / 2)
    assert contrastive_loss(positive, negative, 0.6, per_channel=True).item() == pytest.approx(
        1.25 + 0.3 + 0.15
    )


def test_relations_and_inverses(data):
    graph = HAKGNet(data, TARGET).structure
    assert graph.num_relations == 3 and graph.spans == {
        "book": range(12),
        "author": range(12, 18),
        "genre": range(18, 21),
    }
    facts = set(zip(*graph.edge_index.tolist(), graph.edge_type.tolist(), strict=True))
    assert {
        (19, 1, 2),
        (1, 19, 5),
    } <= facts  # book 1 is genre 1, by the edge type's second relation


def test_to_undirected_doubles_nothing(data):
    data["book", "sequel", "book"].edge_index = torch.tensor([[0, 1], [1, 2]])
    before, after = (HAKGNet(each, TARGET).structure for each in (data, ToUndirected()(data)))
    assert torch.equal(*(graph.edge_index.t().unique(dim=0) for graph in (before, after)))
    assert before.edge_index.shape == after.edge_index.shape


@pytest.mark.parametrize("reverse", ["rev_read", "read_by"])
def test_held_out_pairs_never_reach_message_passing(data, reverse):
    data["book", reverse, "reader"].edge_index = data[TARGET].edge_index.flip(
        0
    )  # which the split leaves whole
    train, _, test = RandomLinkSplit(0.0, 0.3, edge_types=TARGET, add_negative_train_samples=False)(
        data
    )
    net, seen = HAKGNet(train, TARGET), set()

    def note(conv, inputs):
        index, size, _ = inputs
        seen.update(map(tuple, (index if size[0] == 15 else index.flip(0)).t().tolist()))

    net.collab_conv.register_propagate_forward_pre_hook(note)
    net(None, test[TARGET].edge_label_index)
    assert seen == set(map(tuple, train[TARGET].edge_index.t().tolist()))
    assert "reader" not in net.structure.spans


@pytest.mark.parametrize(
    "options", [{}, {"inductive": True, "normalize": True}, {"dual": False}, {"gate": "none"}]
)
@pytest.mark.parametrize("knowledge", ["none", "about users"])
def test_other_graphs_reach_every_parameter(data, options, knowledge):
    if knowledge == "none":
        data = data.edge_type_subgraph([TARGET])
    else:
        data["reader", "likes", "genre"].edge_index = edges(15, 3, 20)
    net = HAKGNet(data, TARGET, 8, fact_dropout=0.3, **options)
    net.recommendation_loss(net(), net(None, net.structure.pairs % 5)).backward()
    assert all(parameter.grad.isfinite().all() for parameter in net.parameters())
    if knowledge != "none":
        assert net.entity.grad[-15:].any()


def test_lightgcn_methods(data):
    net, pairs = HAKGNet(data, target=TARGET).eval(), data[TARGET].edge_index
    user, item = net.get_embedding(pairs)
    scores, allowed = user @ item.t(), torch.tensor([7, 2, 9])
    torch.testing.assert_close(net(pairs), scores[tuple(pairs)])
    assert torch.equal(net.predict_link(pairs), (net(pairs) > 0).float())
    assert torch.equal(net.recommend(pairs, k=3), scores.topk(3).indices)
    assert torch.equal(
        net.recommend(src_index=allowed, dst_index=allowed)[:, 0],
        allowed[scores[allowed][:, allowed].argmax(1)],
    )
    assert set(net.recommend(k=12, exclude_seen=True)[0].tolist()) - {-1} == {*range(12)} - {
        *pairs[1, pairs[0] == 0].tolist()
    }
    assert net.link_pred_loss(torch.zeros(2), torch.tensor([0, 1])).item() == pytest.approx(
        0.6931, abs=1e-4
    )
    with pytest.raises(IndexError, match="edge_label_index"):
        net(pairs, pairs + 5)
    with pytest.raises(ValueError, match="target"):
        HAKGNet(data, ("user", "buys", "item"))


@pytest.mark.parametrize("options", [{}, {"inductive": True}, {"fuse_outputs": True}])
def test_a_weight_counts_as_repeats_of_its_pair(data, options, assert_same):
    net = HAKGNet(data, TARGET, 8, init_norm=0.4, **options).double()
    pairs = data[TARGET].edge_index
    repeats = torch.randint(3, pairs[0].shape)
    repeated = pairs.repeat_interleave(repeats, dim=1)
    weight = 0.3 * repeats.double()
    assert_same(net(pairs, pairs, weight), net(repeated, pairs), list(net.parameters()))
    assert torch.equal(net.recommend(pairs, weight, None, None, 3), net.recommend(repeated, k=3))
    torch.testing.assert_close(
        net.predict_link(pairs, pairs, weight, True), net(repeated, pairs).sigmoid()
    )
    keep = torch.rand(len(weight)) < 0.7
    torch.testing.assert_close(
        net.encode(pairs, keep=keep, edge_weight=weight),
        net.encode(pairs[:, keep], edge_weight=weight[keep]),
    )
    for spoiled in (weight[1:], -weight, True):
        with pytest.raises(ValueError, match="'edge_weight'"):
            net.predict_link(pairs, pairs, spoiled)


def test_the_penalty_covers_the_given_nodes(data):
    net = HAKGNet(data, TARGET, 8)
    scores = torch.randn(2, 5)

    def penalty(*arguments):
        return 5 * (net.recommendation_loss(*scores, *arguments) - net.recommendation_loss(*scores))

    def squares(users, items):
        rows = torch.cat([net.user[users], net.collab[items], net.entity[items]])
        return rows.square().sum()

    pairs = torch.tensor([[14, 14, 2], [3, 4, 3]])
    torch.testing.assert_close(penalty(pairs, 0.5), 0.5 * squares([2, 14], [3, 4]))
    torch.testing.assert_close(penalty(pairs), 1e-4 * squares([2, 14], [3, 4]))
    torch.testing.assert_close(penalty(pairs.unique(), 1), squares([2, 3, 4, 14], [2, 3, 4]))
    torch.testing.assert_close(penalty(None, 1), squares(slice(15), slice(12)))
    with pytest.raises(IndexError, match="'node_id'"):
        penalty(torch.tensor([15]))


def test_indices_may_be_int32(data):
    net = HAKGNet(data, TARGET, 8)
    pairs = data[TARGET].edge_index

    def use(dtype):
        edge_index = pairs.to(dtype)
        users = torch.tensor([4, 0], dtype=dtype)
        items = torch.tensor([7, 2, 9], dtype=dtype)
        scores = net(edge_index, edge_index[:, :6])
        return (
            net.recommendation_loss(*scores.chunk(2), edge_index[:, :6].unique()),
            net.recommend(edge_index, None, users, items, k=2, sorted=False, exclude_seen=True),
            net.encode(edge_index, users),
        )

    torch.testing.assert_close(use(torch.int32), use(torch.int64))


def test_copies_and_compiles(data):
    net = HAKGNet(data, TARGET, 8, 2, normalize=True).eval()
    expected = net()
    data[TARGET].edge_index.zero_()
    for twin in (net, copy.deepcopy(net), pickle.loads(pickle.dumps(net))):
        assert torch.equal(twin(), expected)
    torch.testing.assert_close(torch.compile(net, fullgraph=True, backend="aot_eager")(), expected)
    with torch.autocast("cpu"):
        torch.testing.assert_close(net().float(), expected, atol=0.05, rtol=0)


def test_hierarchies(data):
    star, cycle, dense = (
        [(1, 0), (2, 0), (3, 0)],
        [(0, 1), (1, 2), (2, 0)],
        [(0, 2), (0, 3), (1, 2), (1, 3), (4, 2), (4, 3)],
    )
    graphs = [star, cycle, dense, [(b, a) for a, b in star]]
    triples = torch.tensor([(h, r, t) for r, graph in enumerate(graphs) for h, t in graph]).t()
    assert krackhardt_scores(triples, 4) == pytest.approx([1, 0, 4 / 6, 1])
    assert apex_side(triples, 1, "krackhardt").tolist() == [1] * 3 + [0] * 9 + [-1] * 3
    assert apex_side(triples, 1, "given", [1]).tolist() == [0] * 3 + [1] * 3 + [0] * 9
    assert apex_side(triples, 1, "item")[:6].tolist() == [-1, -1, -1, 1, 0, -1]
    marked = HAKGNet(MarkHierarchy(TARGET, given=[("book", "is", "genre")])(data), TARGET)
    assert marked.structure.hierarchy.tolist() == [list(range(12)), [18, 19, 20] * 4]


def test_import_is_light_and_silent():
    heavy = "hakg_pyg.ops.kernels", "matplotlib", "pydantic", "hakg_pyg.cli", "hakg_pyg.data"
    code = f"import sys, hakg_pyg.nn; print([name for name in {heavy} if name in sys.modules])"
    command = [sys.executable, "-W", "always", "-c", code]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("[]\n", "")
