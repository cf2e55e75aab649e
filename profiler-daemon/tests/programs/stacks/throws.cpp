#include <stdexcept>
namespace shop {
__attribute__((noipa)) void checkout() { throw std::runtime_error("no stock"); }
}  // namespace shop
int main() { shop::checkout(); return 0; }
