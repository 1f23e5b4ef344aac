// interactor IN TOUT ANS. ANS holds the least cost with all calls known in advance.
#include <algorithm>
#include <cctype>
#include <csignal>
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

struct Crew {
    int x = 500, y = 500, travelled = 0;
};

int main(int argc, char** argv) {
    if (argc < 4) return 3;
    signal(SIGPIPE, SIG_IGN);  // A solution that stops reading still gets a verdict.
    ios::sync_with_stdio(false);
    ifstream in(argv[1]), ans(argv[3]);
    int n, k, least, cost = 0, most = 0, fewest = 1e9;
    if (!(in >> n >> k) || !(ans >> least)) return 3;

    vector<Crew> crews(k);
    cout << n << ' ' << k << endl;
    for (int call = 1, x, y; call <= n; call++) {
        if (!(in >> x >> y)) return 3;
        cout << x << ' ' << y << endl;
        Crew& crew = crews[number(cin, 1, k, "a crew's number from 1 to k for call " + to_string(call)) - 1];
        crew = {x, y, crew.travelled + abs(x - crew.x) + abs(y - crew.y)};
    }
    fclose(stdout);
    if (char extra; cin >> extra) reject("print nothing after the n answers");

    for (const Crew& crew : crews)
        cost += crew.travelled, most = max(most, crew.travelled), fewest = min(fewest, crew.travelled);
    fprintf(stderr, "Ratio: %.6f (the busiest crew does %.0f%% of the travel, and the idlest %.0f%%)\n",
            1.0 * least / cost, 100.0 * most / cost, 100.0 * fewest / cost);
    return 7;
}
