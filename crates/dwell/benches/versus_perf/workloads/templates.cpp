// Work for a compiler: a few of the standard library's templates.
#include <algorithm>
#include <map>
#include <string>
#include <vector>

std::vector<std::string> commonest(const std::vector<std::string> &words) {
    std::map<std::string, int> counts;
    for (const auto &word : words) counts[word]++;
    std::vector<std::string> sorted;
    for (const auto &[word, count] : counts) sorted.push_back(word);
    std::stable_sort(sorted.begin(), sorted.end(), [&](auto &a, auto &b) { return counts[a] > counts[b]; });
    return sorted;
}
