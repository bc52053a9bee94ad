"""The tutorial's shop: a generated grocer, whose products, brands and customers are made up."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from hakg_pyg.data.options import File
from hakg_pyg.errors import HAKGError

_SHELVES = {
    "Pantry > Pasta": ["Spaghetti", "Penne", "Lasagne Sheets"],
    "Pantry > Rice": ["Basmati Rice", "Risotto Rice"],
    "Pantry > Sauces": ["Tomato Sauce", "Pesto", "Curry Paste", "Salsa", "Soy Sauce"],
    "Pantry > Tins": ["Coconut Milk", "Black Beans", "Chickpeas"],
    "Pantry > Baking": ["Flour", "Sugar", "Baking Powder", "Cocoa"],
    "Pantry > Breakfast": ["Porridge Oats", "Granola", "Honey", "Strawberry Jam"],
    "Fresh > Dairy": ["Whole Milk", "Butter", "Yoghurt", "Eggs"],
    "Fresh > Cheese": ["Parmesan", "Mozzarella", "Cheddar"],
    "Fresh > Vegetables": ["Basil", "Mushrooms", "Ginger", "Avocados", "Peppers"],
    "Fresh > Bread": ["Sourdough Loaf", "Naan", "Tortillas"],
    "Drinks > Coffee": ["Ground Coffee", "Coffee Filters"],
    "Drinks > Tea": ["Black Tea", "Green Tea"],
    "Home > Cats": ["Cat Food", "Cat Litter", "Cat Treats"],
    "Home > Baby": ["Nappies", "Baby Wipes"],
    "Home > Laundry": ["Washing Powder", "Fabric Softener"],
}
# What is bought together. A customer who likes one errand of a theme tends to like the others.
_THEMES = [
    [
        ["Spaghetti", "Tomato Sauce", "Parmesan", "Basil"],
        ["Penne", "Pesto", "Parmesan"],
        ["Lasagne Sheets", "Tomato Sauce", "Mozzarella"],
        ["Risotto Rice", "Mushrooms", "Parmesan"],
    ],
    [
        ["Curry Paste", "Coconut Milk", "Basmati Rice", "Naan"],
        ["Chickpeas", "Curry Paste", "Ginger"],
        ["Soy Sauce", "Peppers", "Ginger", "Basmati Rice"],
        ["Tortillas", "Black Beans", "Salsa", "Avocados", "Cheddar"],
    ],
    [
        ["Flour", "Sugar", "Eggs", "Butter", "Baking Powder"],
        ["Cocoa", "Sugar", "Whole Milk"],
        ["Sourdough Loaf", "Butter", "Strawberry Jam"],
    ],
    [
        ["Porridge Oats", "Whole Milk", "Honey"],
        ["Granola", "Yoghurt", "Honey"],
        ["Ground Coffee", "Coffee Filters"],
        ["Black Tea", "Green Tea"],
    ],
    [["Cat Food", "Cat Litter"], ["Cat Food", "Cat Treats"]],
    [["Nappies", "Baby Wipes"], ["Washing Powder", "Fabric Softener"]],
]
_ERRANDS = [errand for theme in _THEMES for errand in theme]
_BRANDS = ["Fernloft", "Pinevane", "Quillnook", "Woolspire"]
_CUSTOMERS = 600
_DAYS = pd.date_range("2025-01-01", "2025-06-30")
_CHANCE_OF_A_LINE = 0.85  # for each product of an errand


def write_grocer(folder: File, seed: int = 0) -> None:
    """Writes a generated grocer's ``orders.csv`` and ``products.csv``, as a shop might export them.

    The products have titles, brands and a tree of categories. Customers buy what goes together,
    mostly of one brand, and buy it again. The ids start with ``demo-`` to mark them as generated.

    Args:
        folder: It must not exist yet, so that no real table is replaced.
        seed: Decides the customers' tastes and orders.
    """
    folder = Path(folder)
    if folder.exists():
        raise HAKGError(f"{folder} exists already. Choose a new folder for the generated tables.")
    products = _products()
    orders = _orders(products, np.random.default_rng(seed))
    folder.mkdir(parents=True)
    products.to_csv(folder / "products.csv", index=False)
    orders.to_csv(folder / "orders.csv", index=False)


def _products() -> pd.DataFrame:
    products = pd.DataFrame(
        {"title": f"{brand} {kind}", "brand": brand, "category": shelf}
        for shelf, kinds in _SHELVES.items()
        for kind in kinds
        for brand in _BRANDS
    )
    products.insert(0, "sku", [f"demo-item-{number + 1}" for number in products.index])
    return products


def _orders(products: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    sku_of = dict(zip(products["title"], products["sku"], strict=True))
    lines = pd.DataFrame(
        {"date": day, "customer": f"demo-user-{customer + 1}", "sku": sku_of[title]}
        for customer in range(_CUSTOMERS)
        for day, title in _purchases(rng)
    )
    lines = lines.drop_duplicates().sort_values("date", kind="stable")
    lines.insert(0, "order_id", lines.groupby(["date", "customer"], sort=False).ngroup() + 1)
    return lines


def _purchases(rng: np.random.Generator) -> Iterator[tuple[pd.Timestamp, str]]:
    """One customer's days and titles."""
    of_themes = rng.dirichlet([0.3] * len(_THEMES))
    of_errands = np.repeat(of_themes, [len(theme) for theme in _THEMES])
    of_errands *= rng.gamma(2, size=len(_ERRANDS))
    of_brands = rng.dirichlet([0.04] * len(_BRANDS))
    usual = {
        kind: rng.choice(_BRANDS, p=of_brands) for kinds in _SHELVES.values() for kind in kinds
    }

    for day in rng.choice(len(_DAYS), size=rng.integers(2, 9), replace=False):
        for errand in rng.choice(
            len(_ERRANDS), rng.integers(1, 3), p=of_errands / of_errands.sum()
        ):
            for kind in _ERRANDS[errand]:
                if rng.random() < _CHANCE_OF_A_LINE:
                    yield _DAYS[day], f"{usual[kind]} {kind}"
