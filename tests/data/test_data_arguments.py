from argparse import ArgumentParser
from dataclasses import fields

from hakg_pyg.cli.data_arguments import add_data_arguments, load_data
from hakg_pyg.cli.inspect import inspect, read_data
from hakg_pyg.data import Options


def make_parser():
    parser = ArgumentParser()
    add_data_arguments(parser)
    return parser


def test_flags_reach_the_reader(folder, pairs):
    path = folder(sales_csv="u,a,5\nu,b,1\n", goods_csv="item,brand,size\na,Acme,3\n")
    flags = "--interactions sales.csv --no-header --min-rating 3"
    flags += " --item-table goods.csv --fact-column brand"
    dataset = load_data(
        make_parser().parse_args([str(path), *flags.split(), "--hierarchical", "brand"])
    )
    assert (
        pairs(dataset) == {("u", "a")}
        and dataset.relation_ids == ["brand"]
        and dataset.hierarchical == [0]
    )


def test_every_option_has_a_flag():
    parser = make_parser()
    assert {f"data_option_{option.name}" for option in fields(Options)} <= {
        action.dest for action in parser._actions
    }
    assert "%d/%m/%Y" in parser.format_help()


def test_repeated_flags_add_up(folder, by_pair):
    path = folder(
        interactions_csv="user,item,event\nu,a,tap\nu,b,poke\n",
        one_csv="item,brand\na,Acme\nb,Acme\n",
        two_csv="item,size\na,S\nb,S\n",
    )
    flags = (
        "--item-table one.csv --item-table two.csv --event-strength tap=2 --event-strength poke=3"
    )
    dataset = load_data(make_parser().parse_args([str(path), *flags.split()]))
    assert set(dataset.relation_ids) == {"brand", "size"}
    assert by_pair(dataset, "strengths") == {("u", "a"): 2, ("u", "b"): 3}


def test_commands_say_what_they_read(folder, capsys):
    text = "user,item,rating,shop\nu,a,5,x\nu,b,1,x\n,b,4,x\n"
    args = make_parser().parse_args([str(folder(interactions_csv=text, stock_csv="a,1\n"))])
    read_data(args)
    said = capsys.readouterr().err
    for text in (said, inspect(args)[1]):
        assert "rating is the rating (a like from 3); not used: shop" in text
        assert "not read: stock.csv" in text and "seen but not liked: 1" in text
    assert "left out: 1 rows with no user" in said


def test_a_reorder_is_not_said_to_be_left_out(folder, capsys):
    read_data(make_parser().parse_args([str(folder(sales_csv="user,item,time\nu,a,1\nu,a,2\n"))]))
    said = capsys.readouterr().err
    assert "rows that repeat a pair: 1" in said and "left out" not in said
