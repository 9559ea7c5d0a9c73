import pytest

from nnc.emit.c_names import linked_names


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("float twice(float x) { int inner = 2; return x * inner; } static int own(void) { return 0; }", "twice"),
        (
            "int a = 1, b[] = {1, 2}, *c; extern int d; float sqrtf(float); static int e; extern const int f = 1;",
            "a b c f",
        ),
        ("/* int a; */ // int b;\n#define C \\\n int c;\nconst char* d = \"int e; {\"; char f = '{'; int g;", "d f g"),
        ('#ifdef __cplusplus\nextern "C" {\n#endif\nint a(void) {}\n}\nextern "C" int b() {}', "a b"),
        ("__attribute__((noinline)) struct tm* a(int x) {} struct timespec b; typedef struct { int c; } d;", "a b"),
        ("namespace a { int x; } namespace { int y; } using namespace std; class B : public Z { int f(); };", "B a"),
        ("template <class T, int N> T a(T x) noexcept {} int B::f() {} Pair<int, Z> c{1}; B operator+(B, B) {}", "a c"),
        ("int a = other, b; enum { kOne, kTwo }; enum Colour { kRed };", "Colour a b"),
    ],
)
def test_finds_what_the_linker_would_see(source, names):
    assert linked_names(source) == names.split()
