// interactor IN TOUT ANS. ANS holds the error of the best level map.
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

int main(int argc, char** argv) {
    if (argc < 4) return 3;
    signal(SIGPIPE, SIG_IGN);  // A solution that stops reading still gets a verdict.
    ios::sync_with_stdio(false);
    ifstream in(argv[1]), ans(argv[3]);
    int n = 0, allowed, level, asked = 0;
    in >> n >> allowed;
    vector<int> heights(n * n), errors;
    for (int& height : heights) in >> height;
    if (!in || !(ans >> level)) return 3;

    cout << n << ' ' << allowed << endl;
    for (char command;;) {
        if (!(cin >> command) || (command != '?' && command != '!'))
            reject("expected a line that starts with ? or !");
        if (command == '!') break;
        if (++asked > allowed) reject("more than q measurements; print ! and the map after q");
        int row = number(cin, 0, n - 1, "a row from 0 to n - 1 after ?");
        int column = number(cin, 0, n - 1, "a column from 0 to n - 1 after the row");
        cout << heights[row * n + column] << endl;
    }
    fclose(stdout);
    for (int height : heights)
        errors.push_back(abs(number(cin, 0, 999, "n * n integers from 0 to 999 after !") - height));
    if (char extra; cin >> extra) reject("print nothing after the map");

    sort(errors.rbegin(), errors.rend());
    int total = 0, worst = 0;
    for (int i = 0; i < n * n; i++) total += errors[i], worst += 10 * i < n * n ? errors[i] : 0;
    fprintf(stderr, "Ratio: %.6f (measured %.0f%% of q; the worst tenth of cells has %.0f%% of the error)\n",
            max(0.0, 1 - 1.0 * total / level), 100.0 * asked / allowed, 100.0 * worst / max(total, 1));
    return 7;
}
