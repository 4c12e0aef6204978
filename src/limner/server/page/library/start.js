// The views that a server with a library has.
import { onAddress } from "../address.js";
import { showCorrections } from "./corrections.js";
import { showReview } from "./review.js";
import { showLibrary } from "./view.js";
import { showViewer } from "./viewer.js";

export const views = { library: showLibrary, review: showReview, corrections: showCorrections };
onAddress(showViewer);
