// chk IN OUT ANS. ANS holds the hold's volume.
#include <algorithm>
#include <cctype>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>
using namespace std;

[[noreturn]] void reject(const string& why) {
    cerr << "Ratio: 0 (" << why << ")\n";
    exit(1);
}

int number(istream& out, int low, int high, const string& expected) {
    int value;
    if (!(out >> value) || isgraph(out.peek()) || value < low || value > high) reject("expected " + expected);
    return value;
}

struct Box {
    int corner[3], size[3];
};

bool overlap(const Box& a, const Box& b) {
    for (int d = 0; d < 3; d++)
        if (a.corner[d] + a.size[d] <= b.corner[d] || b.corner[d] + b.size[d] <= a.corner[d]) return false;
    return true;
}

int main(int argc, char** argv) {
    if (argc < 4) return 3;
    ifstream in(argv[1]), out(argv[2]), ans(argv[3]);
    int n, hold[3], sides[3];
    long long room, filled = 0, offered = 0;
    if (!(in >> n >> hold[0] >> hold[1] >> hold[2]) || !(ans >> room)) return 3;

    vector<Box> placed;
    for (int crate = 1; crate <= n; crate++) {
        if (!(in >> sides[0] >> sides[1] >> sides[2])) return 3;
        long long volume = 1LL * sides[0] * sides[1] * sides[2];
        offered += volume;
        string name = "crate " + to_string(crate);
        if (!number(out, 0, 1, "0 or 1 to start the line of " + name)) continue;
        Box box;
        for (int& value : box.corner) value = number(out, 0, 2000, "x y z from 0 to 2000 for " + name);
        for (int& value : box.size) value = number(out, 1, 2000, "a b c from 1 to 2000 for " + name);
        if (!is_permutation(sides, sides + 3, box.size)) reject("a b c are not the sides of " + name);
        for (int d = 0; d < 3; d++)
            if (box.corner[d] + box.size[d] > hold[d]) reject(name + " sticks out along " + "xyz"[d]);
        for (const Box& other : placed)
            if (overlap(box, other)) reject(name + " overlaps an earlier crate");
        placed.push_back(box);
        filled += volume;
    }
    if (char extra; out >> extra) reject("print nothing after the n lines");
    fprintf(stderr, "Ratio: %.6f (%.0f%% of the crates are loaded, with %.0f%% of all crates' volume)\n",
            1.0 * filled / room, 100.0 * placed.size() / n, 100.0 * filled / offered);
    return 7;
}
