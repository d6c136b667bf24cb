// seeds FOLDER: writes the Ocelot checkpoints of the tests there.

#include "support/checkpoint.hpp"
#include "support/scratch.hpp"

int main(int /*argc*/, char** argv) {
  using reprise::test::Checkpoint;
  const reprise::fs::path folder{argv[1]};
  reprise::test::write_text(folder / "decimal.trace", Checkpoint{}.gather());
  reprise::test::write_text(folder / "hexadecimal.trace", Checkpoint{true}.gather());
  reprise::test::write_text(folder / "textures.trace", Checkpoint{}.look_up());
}
