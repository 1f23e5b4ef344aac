// chk IN OUT ANS. ANS holds the number of people.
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

struct Mast {
    int x, y, range;
};

int main(int argc, char** argv) {
    if (argc < 4) return 3;
    ifstream in(argv[1]), out(argv[2]), ans(argv[3]);
    int n, k, power, everyone, used = 0, reached = 0, twice = 0;
    if (!(in >> n >> k >> power) || !(ans >> everyone)) return 3;

    vector<Mast> masts(k);
    for (int i = 0; i < k; i++) {
        auto& [x, y, range] = masts[i];
        for (int* value : {&x, &y, &range})
            *value = number(out, 0, 1000, "integers x y r from 0 to 1000 for mast " + to_string(i + 1));
        used += range * range;
    }
    if (char extra; out >> extra) reject("print nothing after the k masts");
    if (used > power) reject("the squares of the ranges add up to more than P");
    while (n--) {
        int x, y, people, signals = 0;
        if (!(in >> x >> y >> people)) return 3;
        for (const Mast& m : masts)
            signals += (x - m.x) * (x - m.x) + (y - m.y) * (y - m.y) <= m.range * m.range;
        if (signals > 0) reached += people;
        if (signals > 1) twice += people;
    }
    fprintf(stderr, "Ratio: %.6f (%.0f%% of the power is unused; %.0f%% of the people are reached twice)\n",
            1.0 * reached / everyone, 100.0 * (power - used) / power, 100.0 * twice / everyone);
    return 7;
}
