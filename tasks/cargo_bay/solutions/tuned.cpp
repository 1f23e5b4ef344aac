// Fill the maximal empty boxes from the hold's corners inwards. Undo the last crates and try again.
#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <vector>
using namespace std;

const int STEPS = 40;
int n, hold[3];
array<int, 3> sides[300];

struct Box {
    int low[3], high[3];
    int size(int d) const { return high[d] - low[d]; }
    int toWall(int d) const { return min(low[d], hold[d] - high[d]); }
    int toCorner() const { return toWall(0) + toWall(1) + toWall(2); }
    bool contains(const Box& b) const {
        for (int d = 0; d < 3; d++)
            if (b.low[d] < low[d] || b.high[d] > high[d]) return false;
        return true;
    }
    bool meets(const Box& b) const {
        for (int d = 0; d < 3; d++)
            if (b.high[d] <= low[d] || b.low[d] >= high[d]) return false;
        return true;
    }
};

struct Load {
    vector<Box> spaces{{{0, 0, 0}, {hold[0], hold[1], hold[2]}}};
    vector<int> order;
    vector<Box> where = vector<Box>(n);
    long long volume = 0;

    bool has(int crate) const { return where[crate].size(0); }

    void put(int crate, Box box) {
        order.push_back(crate);
        where[crate] = box;
        volume += 1LL * box.size(0) * box.size(1) * box.size(2);
        int thinnest = 2000;
        for (int i = 0; i < n; i++)
            if (!has(i)) thinnest = min(thinnest, sides[i][0]);
        vector<Box> kept, cut;
        for (const Box& space : spaces) {
            if (!space.meets(box)) {
                kept.push_back(space);
                continue;
            }
            for (int d = 0; d < 3; d++) {
                Box before = space, after = space;
                before.high[d] = box.low[d], after.low[d] = box.high[d];
                if (before.size(d) >= thinnest) cut.push_back(before);
                if (after.size(d) >= thinnest) cut.push_back(after);
            }
        }
        while (!cut.empty()) {
            Box space = cut.back();
            cut.pop_back();
            auto covers = [&](const Box& other) { return other.contains(space); };
            if (none_of(cut.begin(), cut.end(), covers) && none_of(kept.begin(), kept.end(), covers))
                kept.push_back(space);
        }
        spaces = kept;
    }

    void finish() {
        while (!spaces.empty()) {
            auto nearer = [](const Box& a, const Box& b) { return a.toCorner() < b.toCorner(); };
            auto nearest = min_element(spaces.begin(), spaces.end(), nearer);
            Box box = *nearest;
            int best = -1;
            double most = 0;
            array<int, 3> size{};
            for (int i = 0; i < n; i++) {
                if (has(i)) continue;
                auto s = sides[i];
                do {
                    if (s[0] > box.size(0) || s[1] > box.size(1) || s[2] > box.size(2)) continue;
                    double worth = (1 + 0.5 * drand48()) * s[0] * s[1] * s[2];
                    for (int d = 0; d < 3; d++) worth *= 1 + 20.0 / (20 + box.size(d) - s[d]);  // a snug fit
                    if (worth > most) best = i, most = worth, size = s;
                } while (next_permutation(s.begin(), s.end()));
            }
            if (best < 0) {
                spaces.erase(nearest);
                continue;
            }
            for (int d = 0; d < 3; d++)
                if (box.low[d] == box.toWall(d)) box.high[d] = box.low[d] + size[d];
                else box.low[d] = box.high[d] - size[d];
            put(best, box);
        }
    }
};

int main() {
    scanf("%d %d %d %d", &n, &hold[0], &hold[1], &hold[2]);
    for (int i = 0; i < n; i++) {
        for (int& side : sides[i]) scanf("%d", &side);
        sort(sides[i].begin(), sides[i].end());
    }
    Load best;
    for (int step = 0; step < STEPS; step++) {
        Load load;
        int keep = best.order.size() * drand48() * step / STEPS;
        for (int i = 0; i < keep; i++) load.put(best.order[i], best.where[best.order[i]]);
        load.finish();
        if (load.volume >= best.volume) best = load;
    }
    for (int i = 0; i < n; i++) {
        const Box& b = best.where[i];
        if (!best.has(i)) puts("0");
        else printf("1 %d %d %d %d %d %d\n", b.low[0], b.low[1], b.low[2], b.size(0), b.size(1), b.size(2));
    }
}
