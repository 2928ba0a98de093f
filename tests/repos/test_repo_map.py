import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brain.secrets import Secrets
from skills.repos.index import Entry
from skills.repos.map import cache_of, render, repo_map
from skills.repos.ranking import Ranked
from skills.repos.symbols import symbols_in
from tests.repos.checkouts import SHOP, commit, git, registered

SOURCES = {
    "Python": ("LIMIT = 3\nclass A:\n    @x\n    async def run(self): pass", "LIMIT A A.run"),
    "JavaScript": (
        "class A { run() {} }\nconst f = () => 1\nexports.g = function () {}",
        "A A.run f g",
    ),
    "TypeScript": ("interface I { m(): void }\ntype T = 1\nexport const C = 1", "I I.m T C"),
    "TSX": ("export function App() { return <a>hi</a> }", "App"),
    "Go": (
        "type S struct{}\nfunc (s *S) Run() {}\nfunc New() {}\nconst (\nA = 1\n)\nvar B = 2",
        "S Run New A B",
    ),
    "Rust": ("struct S;\nimpl<T> S<T> { fn run(&self) {} }\nenum E {}", "S S S.run E"),
    "Java": ("class A { @Override void run() {} }\nrecord R(int a) {}", "A A.run R"),
    "C": ("#define N 1\nstruct s { int a; };\nstatic char *name_of(int a) {}", "N s name_of"),
    "C++": ("class A { void f() {} };\nint A::g(int a) { return a; }", "A A.f g"),
    "Shell": ("deploy() { echo; }", "deploy"),
    "Ruby": ("module M\n  def self.run; end\n  # class Not\n  default x", "M run"),
    "Kotlin": ("data class A(val a: Int)\nprivate suspend fun A.run() {}", "A run"),
    "C#": ("public class A {\n  public async Task<int> Run(int a) {}\n}", "A Run"),
}


async def mapped(repo, query, budget=500):
    return await repo_map(repo, query, budget, Secrets())


@pytest.mark.parametrize("grammar", SOURCES)
def test_definitions_are_found_with_their_owners(grammar):
    source, names = SOURCES[grammar]
    found = symbols_in(source.encode(), grammar)[1:]
    assert [f"{it.owner}.{it.name}".lstrip(".") for it in found] == names.split()


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.sampled_from(list(SOURCES)), st.data())
def test_broken_source_is_shared_out_among_symbols_with_no_byte_lost(grammar, data):
    pieces = [*(f"{word} ".encode() for word in SOURCES[grammar][0].split(" ")), b"\xff", b"\r\n"]
    source = b"".join(data.draw(st.lists(st.sampled_from(pieces), max_size=40)))
    found = symbols_in(source, grammar)
    assert sorted(b"".join(part for it in found for part in it.parts)) == sorted(source)
    assert all(it.name in source.decode(errors="replace").split("\n")[it.line - 1] for it in found)


async def test_queries_in_both_languages_find_their_symbol_before_its_test(tmp_path):
    repo = registered(tmp_path, SHOP | {"lib/mailer.rb": "def deliver_newsletter; end"})
    discount = "orders/cart.py\n  8: [Cart] def apply_discount(self, percent)"
    for query in (
        "where are discounts applied?",
        "applyDiscount",
        "满减",
        "折扣在哪里",
        "ＤＩＳＣＯＵＮＴ",
    ):
        assert (await mapped(repo, query, 21)).text == discount, query
    assert (await mapped(repo, "订单退款")).text.startswith(
        "orders/refund.py\n  1: def refund_order"
    )
    assert (await mapped(repo, "")).text.startswith("stock/shelf.py\n  1: class StockLedger")
    assert (
        await mapped(repo, "newsletter")
    ).text == "lib/mailer.rb\n  1: def deliver_newsletter; end"
    for query in "kubernetes", '" OR * NEAR(', "？？":
        assert (await mapped(repo, query)).text == ""


async def test_a_name_in_a_question_comes_first_though_it_is_made_of_common_words(tmp_path):
    others = "".join(f"def open_{n}():\n    'Where open is defined.'\n" for n in "abc")
    made = "# Generated. DO NOT EDIT.\ndef made_up(): ..."
    files = {"open.py": others, "b.py": "def is_open(): ...", "c.py": made}
    repo = registered(tmp_path, files)
    assert (await mapped(repo, "where is is_open defined?")).text.startswith("b.py")
    assert (await mapped(repo, "made_up")).text.startswith("c.py\n  2:")


async def test_only_changed_content_is_parsed_again(tmp_path):
    repo = registered(tmp_path)
    folder = repo.manifest.path
    assert [(await mapped(repo, "cart")).parsed for _ in range(2)] == [4, 0]
    git(folder, "mv", "orders/cart.py", "orders/basket.py")
    (folder / "stock/shelf.py").touch()
    moved = await mapped(repo, "Cart")
    assert moved.parsed == 0 and moved.text.startswith("orders/basket.py")
    (folder / "orders/basket.py").write_bytes(b"\xef\xbb\xbfclass Trolley:\r\n    pass\r\n")
    assert await mapped(repo, "trolley total") == ("orders/basket.py\n  1: class Trolley", 2, 1)
    cache_of(repo).write_bytes(b"damaged" * 1000)
    assert (await mapped(repo, "trolley")).parsed == 4


async def test_nothing_untracked_linked_or_secret_is_shown(tmp_path):
    token = "ghp_" + "a" * 36
    files = {"lib/a.py": "", "b.py": f"HIDDEN_KEY = 'swordfish'\ndef hidden(key='{token}'): ..."}
    repo = registered(tmp_path, files)
    folder, private = repo.manifest.path, tmp_path / "private"
    private.mkdir()
    (private / "a.py").write_text("def hidden_elsewhere(): ...")
    (folder / "link.py").symlink_to(private / "a.py")
    commit(folder, {})
    (folder / "lib").rename(folder / "old")
    (folder / "lib").symlink_to(private)
    (folder / "untracked.py").write_text("def hidden_untracked(): ...")
    text = (await mapped(repo, "hidden")).text
    assert text == "b.py\n  1: HIDDEN_KEY\n  2: def hidden(key='[secret]')"


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from(["a.py", "库/b.go"]), st.integers(0, 99), st.text("a é库😀\n"))
    ),
    st.integers(1, 60),
)
def test_a_map_never_passes_its_budget(found, budget):
    ranked = [Ranked(1, p, Entry(1, n, "f", "", text, "", "", "", 0)) for p, n, text in found]
    assert len(render(ranked, budget, Secrets()).encode()) <= 3 * budget
